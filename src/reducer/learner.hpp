#pragma once

#include <functional>

#include "engine/engine.hpp"

// A model in training: an engine, the sum over ranks and the update, on the host or on GPUs.
namespace syncyte {

// Wishes that ride in the gradient's reduction, so that all ranks act on them at one step.
struct Votes {
  bool stop = false;
  bool checkpoint = false;
};

struct StepOrder {
  std::span<const CellList> own_blocks;
  Index cells = 0;  // over all ranks
  Index blocks = 0;
  Pass pass;  // with no buffers, which are the learner's
  AdamRule adam;
  Votes votes;
  bool failed = false;  // this rank could not read its cells, and tells the others by a loss of NaN
  std::span<const BlockDraw> own_draws;  // only if the learner draws_cells(): in place of the blocks
};

// What is summed over ranks with each gradient. It follows the blocks' statistics.
struct StepExtras {
  float loss = 0;  // at KL weight 1, over the step's cells
  float stop_votes = 0;
  float checkpoint_votes = 0;

  static constexpr Index size = 3;
};

// How some steps went. Every rank gets the same news from the same call.
struct StepNews {
  std::optional<float> loss;  // of the last of them
  bool diverged = false;      // a loss or gradient was not finite; it did not reach the weights
  Votes votes;

  void add(const StepExtras& sums, bool refused) {
    loss = sums.loss;
    diverged = diverged || refused || !std::isfinite(sums.loss);
    votes = {votes.stop || sums.stop_votes > 0, votes.checkpoint || sums.checkpoint_votes > 0};
  }
};

// All that steps change, in the host's memory. A node's ranks share the arrays, and each writes its `own`
// part of the weights and moments. The moments may be absent.
struct Snapshot {
  std::span<float> weights;
  std::span<float> first_moments;
  std::span<float> second_moments;
  std::span<float> statistics;  // written by the rank whose part is first
  Range own;
};

struct LearnerSetup {
  const ParameterLayout& layout;
  const LibraryPrior& library_prior;
  CellSource& cells;
  Index max_block_cells;
  Index max_blocks;  // of this rank, in a step or a pass; at least 1
  ThreadTeam& team;
  Mode mode = Mode::training;  // of every step. In evaluation mode the running statistics stay as they are
  float gradient_clip = 0;
  // Calls its argument for blocks that have each cell that this rank will ask for, once.
  std::function<void(const std::function<void(CellList)>&)> for_each_block;
  std::optional<CellShuffle> shuffle;  // what the positions of a BlockDraw mean
  Precision host_precision = Precision::fp32;
  bool host_skips_zero_units = true;
};

struct LearnerFacts {
  std::vector<PhaseTime> phases;
  std::string reducer;
  Index bytes_sent = 0;
  Index device_planned_bytes = 0;
  Index device_peak_bytes = 0;
  bool counts_on_device = false;
};

// The first four calls are collective over the world.
class Learner {
 public:
  virtual ~Learner() = default;

  // Absent moments are zeros.
  virtual void load(const Snapshot& from) = 0;
  // After finish(). Other ranks see what was written once they have met this one.
  virtual void save(const Snapshot& to) = 0;

  // It may return before the step is done, with the news of an earlier one. If it throws an InputError it has
  // done nothing, and the other ranks wait for another call.
  virtual StepNews step(const StepOrder& order) = 0;
  // Waits for all steps, and gives the news not yet given.
  virtual StepNews finish() = 0;

  // After finish(): the sums over this rank's cells since the last call.
  virtual StepSums take_sums() = 0;
  // After finish(): the engine, on the present weights.
  virtual Engine& engine() = 0;
  virtual LearnerFacts facts() const = 0;

  virtual bool draws_cells() const { return false; }
  // After finish(): the sum over the blocks of a pass in evaluation mode, with no gradient.
  virtual LossTerms validate(const BlockSeries& blocks, const Pass& pass) {
    LossTerms terms;
    for (Index i = 0; i < blocks.size; ++i) {
      const CellList block = blocks.cells(i);
      terms += engine().run({&block, 1}, pass);
    }
    return terms;
  }
};

// The part of the weights that a rank of a node looks after: whole rows of panels.
inline Range part_of_weights(Index n_weights, Index rank, Index n_ranks) {
  const Range rows = Range{0, n_weights / panel_width}.part(rank, n_ranks);
  return {rows.begin * panel_width, rows.end * panel_width};
}

}  // namespace syncyte
