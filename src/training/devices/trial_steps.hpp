#pragma once

#include "training/devices/self_check.hpp"

// What the check of a learner runs on.
namespace syncyte {

// Cells times genes. It keeps the CPUs' part of a step to a fraction of a second on one thread.
inline constexpr Index trial_elements = 1 << 22;

// The first cells of each of this rank's blocks, in one of the sampler's steps. Blocks of unequal size show
// faults in the handling of the rows past their ends.
class TrialStep {
 public:
  // Collective over the world.
  TrialStep(const Trial& trial, Index number, const Communicator& world);
  TrialStep(const TrialStep&) = delete;
  TrialStep& operator=(const TrialStep&) = delete;

  // As draws, if the learner takes those.
  StepOrder order_for(const Learner& learner) const;
  BlockSeries blocks() const;

 private:
  std::vector<std::vector<Index>> cells_, labelled_cells_;
  std::vector<CellList> blocks_, labelled_;
  std::vector<BlockDraw> draws_;
  StepOrder order_;
};

// Rounding flips a few of the ReLUs that are near zero, and each flip moves a gradient far more than rounding
// itself does. These weights set such ReLUs aside: they hold every other unit well above zero, and the rest
// well below.
void make_steady_weights(const ParameterLayout& layout, const Snapshot& out);

}  // namespace syncyte
