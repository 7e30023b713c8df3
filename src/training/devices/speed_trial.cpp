#include "training/devices/speed_trial.hpp"

#include <cmath>
#include <numeric>

#include "core/error.hpp"
#include "core/stopwatch.hpp"
#include "network/tensors.hpp"

namespace syncyte {
namespace {

constexpr Index distinct_cells = 512;

Index cells_for(const SpeedShape& shape, Index blocks) {
  if (shape.n_cells) return *shape.n_cells;
  const double nonzeros = shape.density * static_cast<double>(shape.data.n_genes);
  return std::max(12 * blocks * shape.block_cells, std::min<Index>(1 << 18, std::llround(8e7 / nonzeros)));
}

}  // namespace

std::vector<SpeedShape> usual_shapes() {
  return {{"default", {}, {2000, {3, 1}}},
          {"brain", {.n_layers = 2, .dispersion = Dispersion::gene_batch}, {2000, {3, 1, 40}}}};
}

RepeatedCells::RepeatedCells(const SpeedShape& shape) {
  std::vector<std::int32_t> genes;
  std::vector<float> counts;
  const auto draw = [&](Index cell) {
    RandomStream stream(0, cell);
    genes.clear();
    counts.clear();
    for (std::int32_t gene = 0; gene < shape.data.n_genes; ++gene) {
      if (stream.uniform() > shape.density && gene != cell % shape.data.n_genes) continue;
      genes.push_back(gene);
      counts.push_back(std::ceil(-2 * std::log(stream.uniform())));
    }
    return CountRow{genes, counts};
  };
  PairHistogram histogram;
  for (Index cell = 0; cell < 32; ++cell) histogram.add(draw(cell));
  code_ = CountCode(histogram);
  Bytes coded(CountCode::max_row_bytes(shape.data.n_genes));
  for (Index cell = 0; cell < distinct_cells; ++cell) {
    const Bytes& row = rows_.emplace_back(coded.data(), code_.encode(draw(cell), coded.data()));
    max_nonzeros_ = std::max(max_nonzeros_, std::ssize(genes));
    max_row_bytes_ = std::max(max_row_bytes_, std::ssize(row));
  }
}

void RepeatedCells::locate(CodedBlock& block) {
  const Index n_codes = block.shape.n_code_columns();
  for (Index i = 0; i < block.size(); ++i) {
    block.rows[i] = rows_[block.cells[i] % distinct_cells];
    block.scale[i] = 1;
    for (Index j = 0; j < n_codes; ++j)
      block.codes[i * n_codes + j] = static_cast<std::int32_t>(block.cells[i] % block.shape.n_categories[j]);
  }
}

SpeedTrial::SpeedTrial(const SpeedShape& shape, Index blocks, ThreadTeam& team, const RankPlace& place)
    : layout_(shape.options, shape.data),
      cells_(shape),
      split_(Permutation(place.n_ranks * cells_for(shape, blocks), 0), {},
             {.batch_size = shape.block_cells, .blocks_per_step = place.n_ranks * blocks}),
      sampler_(split_, {.batch_size = shape.block_cells, .rank = place.rank, .n_ranks = place.n_ranks}),
      weights_(layout_.n_weights),
      statistics_(layout_.n_statistics),
      setup_{layout_, prior_, cells_, shape.block_cells, blocks, team},
      start_{.weights = weights_,
             .statistics = statistics_,
             .own = part_of_weights(layout_.n_weights, place.rank_on_node, place.ranks_on_node)} {
  initialize_weights(layout_, 0, weights_);
  initialize_statistics(layout_, statistics_);
  setup_.shuffle = split_.shuffle();
  setup_.for_each_block = [this, place](const auto& visit) {
    split_.for_each_block(split_.slots_of_rank(place.rank, place.n_ranks), setup_.max_block_cells, visit);
  };
}

SpeedTrial::Spell SpeedTrial::train_for(Learner& learner, double seconds) {
  const Stopwatch watch;
  const Index first_step = steps_;
  Spell spell;
  for (StepNews news; !news.votes.stop; ++steps_) {
    const Step step = learner.draws_cells() ? sampler_.draw(steps_) : sampler_.step(steps_);
    news = learner.step(
        {.own_blocks = step.own_blocks,
         .cells = step.cells,
         .blocks = step.blocks,
         .pass = {Mode::training, Noise(0, Purpose::training, steps_), 1, 1 / static_cast<float>(step.cells)},
         .adam = AdamRule::at(steps_ + 1, 1e-3, 1e-6, 0.01),
         .votes = {.stop = watch.seconds() >= seconds},
         .own_draws = step.own_draws});
    spell.cells += static_cast<double>(step.cells);
  }
  learner.finish();
  const StepSums sums = learner.take_sums();
  spell.loss = sums.weighted_loss / sums.terms.cells;
  BlockSeries blocks = sampler_.validation_blocks();
  const Index in_epoch = blocks.size;
  for (Index owed = divide_up((steps_ - first_step) * setup_.max_blocks, 9); owed > 0; owed -= blocks.size) {
    blocks.size = std::min(owed, in_epoch);
    learner.validate(blocks, {});
  }
  return spell;
}

double SpeedTrial::cells_per_second(Learner& learner, double seconds) {
  learner.load(start_);
  const Spell warm_up = train_for(learner, seconds / 5);
  const Stopwatch watch;
  const Spell timed = train_for(learner, seconds);
  const double speed = timed.cells / watch.seconds();
  if (!(timed.loss < warm_up.loss))
    fail("In a trial of speed, the loss went from {} to {}.", warm_up.loss, timed.loss);
  return speed;
}

}  // namespace syncyte
