#include "self_check.hpp"

#include <cmath>

#include "syncyte/parallel/agreement.hpp"
#include "syncyte/reducer/host_learner.hpp"
#include "training_state.hpp"

namespace syncyte {
namespace {

// Cells times genes. It keeps the cpu engine's part to a fraction of a second on one thread.
constexpr Index trial_elements = 1 << 21;

// Relative, in length. Rounding flips a few of the ReLUs that are near zero, and each flip moves a gradient
// far more than rounding itself does; a wrong kernel moves it by more still.
struct Tolerances {
  double value;
  double gradient;
};

Tolerances tolerances_for(Precision precision) {
  if (precision == Precision::bf16) return {3e-2, 0.25};
  return precision == Precision::tf32 ? Tolerances{5e-3, 0.1} : Tolerances{2e-4, 0.02};
}

class Distance {
 public:
  void add(double ours, double theirs) {
    squared_error_ += (ours - theirs) * (ours - theirs);
    squared_length_ += theirs * theirs;
  }
  void add(std::span<const float> ours, std::span<const float> theirs) {
    for (std::size_t i = 0; i < ours.size(); ++i) add(ours[i], theirs[i]);
  }
  double length() const { return std::sqrt(squared_length_); }

  // A reference that has itself overflowed shows nothing; training will deal with that.
  void judge(std::string_view what, double tolerance, std::string& fault, double least_length = 0) const {
    const double scale = std::max(length(), least_length);
    if (!fault.empty() || !std::isfinite(scale) || std::sqrt(squared_error_) <= tolerance * scale) return;
    fault = fmt::format("{} is off by {:.2g} of its size", what, std::sqrt(squared_error_) / scale);
  }

 private:
  double squared_error_ = 0;
  double squared_length_ = 0;
};

// After one step from zero, the first moments are the gradient and the second its square, each times a
// constant.
void compare_steps(const Trial& trial, const Snapshot& ours, const Snapshot& theirs, std::string& fault) {
  const Tolerances tolerances = tolerances_for(trial.precision);
  Distance whole;
  whole.add(ours.first_moments, theirs.first_moments);
  for (const Matrix& matrix : trial.setup.layout.matrices) {
    const Index first_category = matrix.rows - matrix.category_rows;
    for (const Range rows : {Range{0, first_category}, Range{first_category, matrix.rows}}) {
      Distance gradient;
      for (Index panel = 0; panel < matrix.panels(); ++panel) {
        const Range part{matrix.panel_row(panel, rows.begin), matrix.panel_row(panel, rows.end)};
        gradient.add(slice(ours.first_moments, part), slice(theirs.first_moments, part));
      }
      gradient.judge(fmt::format("the gradient of a {} by {} matrix", matrix.rows, matrix.columns),
                     tolerances.gradient, fault, 1e-4 * whole.length());
    }
  }
  Distance squares;
  squares.add(ours.second_moments, theirs.second_moments);
  squares.judge("Adam's second moment", 2 * tolerances.gradient, fault);
  const auto compare_changes = [&](std::span<float> Snapshot::* array, std::string_view what,
                                   double tolerance) {
    Distance change;
    const std::span<const float> before = trial.start.*array;
    for (std::size_t i = 0; i < before.size(); ++i)
      change.add((ours.*array)[i] - before[i], (theirs.*array)[i] - before[i]);
    change.judge(what, tolerance, fault);
  };
  compare_changes(&Snapshot::weights, "the update", 2 * tolerances.gradient);
  compare_changes(&Snapshot::statistics, "the change in the running statistics", tolerances.gradient);
}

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

std::string try_step(Learner& learner, Learner& reference, const Trial& trial, Index attempt,
                     const Cluster& cluster) {
  const ParameterLayout& layout = trial.setup.layout;
  // Two blocks of unequal size show faults in the handling of blocks, and of the rows past their ends.
  const Index most_cells = std::max<Index>(8, trial_elements / layout.data.n_genes);
  std::vector<CellList> blocks;
  Index cells = 0;
  for (const CellList block : trial.sampler.step(attempt * trial.sampler.steps_per_epoch()).own_blocks) {
    if (blocks.size() == 2) break;
    const Index wanted = blocks.empty() ? most_cells : std::max<Index>(2, std::ssize(blocks[0]) * 2 / 3);
    cells += std::ssize(blocks.emplace_back(block.first(std::min(std::ssize(block), wanted))));
  }
  cells = cluster.world.combine(cells, Combine::sum);
  StepOrder order{
      blocks,
      cells,
      cluster.world.combine(std::ssize(blocks), Combine::sum),
      {trial.setup.mode, Noise(0, Purpose::training, attempt), 0.5F, 1 / static_cast<float>(cells)},
      AdamRule::at(1, 1e-3, 1e-6, 0.01)};

  std::vector<std::vector<Index>> labelled_cells(blocks.size());
  agree(cluster.world, [&] {
    std::ranges::transform(blocks, labelled_cells.begin(),
                           [&](CellList block) { return labelled_among(block, trial.setup); });
  });
  const std::vector<CellList> labelled(labelled_cells.begin(), labelled_cells.end());
  if (layout.scanvi) order.pass.labelled = labelled;

  const Snapshot start{
      .weights = trial.start.weights, .statistics = trial.start.statistics, .own = trial.start.own};
  learner.load(start);
  reference.load(start);
  std::string fault;
  agree(cluster.world, [&] {
    if (!blocks.empty())
      fault = compare_engines(learner.engine(), reference.engine(), layout, blocks[0], trial.precision);
  });
  const SharedSnapshot ours(cluster, layout, true);
  const SharedSnapshot theirs(cluster, layout, true);
  const auto step = [&](Learner& stepping, const SharedSnapshot& result) {
    stepping.step(order);
    stepping.finish();
    result.take(stepping);
    return stepping.take_sums().weighted_loss;
  };
  const double our_loss = step(learner, ours);
  Distance loss;
  loss.add(our_loss, step(reference, theirs));
  loss.judge("the loss in training", tolerances_for(trial.precision).value, fault);
  if (cluster.node.is_first()) compare_steps(trial, ours.view(), theirs.view(), fault);
  return first_fault(fault, cluster.world);
}

}  // namespace

std::string first_fault(const std::string& own, const Communicator& ranks) {
  const auto speaker =
      static_cast<int>(ranks.combine<Index>(own.empty() ? ranks.size() : ranks.rank(), Combine::min));
  return speaker == ranks.size() ? "" : ranks.broadcast(own, speaker);
}

std::string compare_engines(Engine& engine, Engine& reference, const ParameterLayout& layout, CellList cells,
                            Precision precision) {
  if (cells.empty()) return "";
  cells = cells.first(std::min(std::ssize(cells), std::max<Index>(8, trial_elements / layout.data.n_genes)));
  const auto encode = [&](Engine& encoding) {
    std::vector<float> both(2 * cells.size() * layout.options.n_latent);
    encoding.encode(cells, std::span(both).first(both.size() / 2), std::span(both).last(both.size() / 2));
    return both;
  };
  std::string fault;
  Distance latent;
  latent.add(encode(engine), encode(reference));
  latent.judge("the latent", tolerances_for(precision).value, fault);
  Distance loss;
  loss.add(engine.run({&cells, 1}, {}).loss(1), reference.run({&cells, 1}, {}).loss(1));
  loss.judge("the loss in evaluation", tolerances_for(precision).value, fault);
  return fault;
}

// A wrong kernel fails on any cells, and an unlucky ReLU only on some; so a failure gets a second try.
std::string check_learner(Learner& learner, const Trial& trial, const Cluster& cluster) {
  const std::unique_ptr<Learner> reference = make_host_learner(EngineKind::cpu, trial.setup, cluster);
  return try_step(learner, *reference, trial, 0, cluster).empty()
             ? ""
             : try_step(learner, *reference, trial, 1, cluster);
}

}  // namespace syncyte
