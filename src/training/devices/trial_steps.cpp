#include "training/devices/trial_steps.hpp"

#include "network/tensors.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

// None, unless there are enough for batch norm.
std::vector<Index> labelled_among(CellList cells, const LearnerSetup& setup) {
  CodedBlock block(setup.layout.data, std::ssize(cells));
  block.cells = cells;
  setup.cells.locate(block);
  std::vector<Index> labelled;
  for (Index i = 0; i < block.size(); ++i) {
    if (block.codes[i * block.shape.n_code_columns() + label_column] < setup.layout.options.n_classes)
      labelled.push_back(cells[i]);
  }
  return labelled.size() < 2 ? std::vector<Index>() : labelled;
}

// Batch norm's outputs are then six deviations from zero. Without it, a bias must outweigh the inputs.
void hold_from_zero(const Layer& layer, std::span<float> weights) {
  const Matrix& matrix = layer.linear.matrix;
  if (!layer.batch_norm) {
    for (float& weight : weights.subspan(matrix.offset, matrix.size())) weight /= 2;
  }
  for (Index unit = 0; unit < matrix.columns; ++unit) {
    const float sign = unit % 2 == 0 ? 1 : -1;
    if (layer.batch_norm) {
      weights[layer.batch_norm->affine.at(0, unit)] = 1.0F / 6;
      weights[layer.batch_norm->affine.at(1, unit)] = sign;
    } else {
      weights[matrix.at(layer.linear.bias_row(), unit)] = 2 * sign;
    }
  }
}

}  // namespace

TrialStep::TrialStep(const Trial& trial, Index number, const Communicator& world) {
  const LearnerSetup& setup = trial.setup;
  const Index most =
      std::max<Index>(24, trial_elements / std::max<Index>(1, setup.layout.data.n_genes) / setup.max_blocks);
  Index cells = 0;
  for (const CellList block : trial.sampler.step(number).own_blocks) {
    const Index whole = std::min(std::ssize(block), most);
    const Index size = cells_.size() % 2 == 0 ? whole : whole - whole / 3;
    blocks_.emplace_back(cells_.emplace_back(block.begin(), block.begin() + size));
    cells += size;
  }
  for (BlockDraw draw : trial.sampler.draw(number).own_draws) {
    draw.size = std::ssize(blocks_[draws_.size()]);
    draws_.push_back(draw);
  }
  agree(world, [&] {
    for (const CellList block : blocks_)
      labelled_.emplace_back(labelled_cells_.emplace_back(labelled_among(block, setup)));
  });
  cells = world.combine(cells, Combine::sum);
  order_ = {blocks_,
            cells,
            world.combine(std::ssize(blocks_), Combine::sum),
            {setup.mode, Noise(0, Purpose::training, number), 0.5F, 1 / static_cast<float>(cells)},
            AdamRule::at(number + 1, 1e-3, 1e-6, 0.01)};
  if (setup.layout.find<op::MixClasses>() != nullptr) order_.pass.labelled = labelled_;
}

StepOrder TrialStep::order_for(const Learner& learner) const {
  StepOrder order = order_;
  if (!learner.draws_cells()) return order;
  order.own_blocks = {};
  order.own_draws = draws_;
  return order;
}

BlockSeries TrialStep::blocks() const {
  return {std::ssize(blocks_), [this](Index i) { return blocks_[i]; }, [this](Index i) { return draws_[i]; }};
}

void make_steady_weights(const ParameterLayout& layout, const Snapshot& out) {
  initialize_weights(layout, 0, out.weights);
  initialize_statistics(layout, out.statistics);
  for (const Layer& layer : layout.hidden_layers) hold_from_zero(layer, out.weights);
}

}  // namespace syncyte
