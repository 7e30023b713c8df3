#pragma once

#include "network/plan.hpp"

namespace syncyte {

// The floats that the cpu engine keeps for a network besides its weights: upper bounds, by what they grow
// with.
struct Workspace {
  // For each cell of a block.
  Index hidden = 0;   // the inputs and outputs of the narrow maps, with their gradients
  Index classes = 0;  // the same for the stacks that have a row for each class
  Index genes = 0;    // arrays as wide as the genes
  // For each nonzero count of a block, once as it is read and once sorted by gene.
  Index per_nonzero = 2;
  Index per_thread = 0;
};

Workspace plan_workspace(const NetworkPlan& plan, Index block_cells);

}  // namespace syncyte
