#pragma once

#include "engine/cpu/kernels/links.hpp"

namespace syncyte::cpu {

// A group of cells against a panel of genes. The arrays are [rows, panel_width], and the gradients are
// those of minus the log likelihood, times `loss_scale`.
struct LikelihoodTile {
  Likelihood likelihood = Likelihood::zinb;
  float loss_scale = 1;
  Index cells = 0;
  SparseRows counts;    // a row for each gene of the panel, indexed by cell
  float* mu = nullptr;  // means in, the gradient of their logarithms out
  float* pi = nullptr;  // zinb only: logits of an extra zero in, their gradient out

  // All but Poisson. Cells that share their dispersions share a row of these.
  const std::int32_t* theta_row_of_cell = nullptr;
  const float* theta = nullptr;
  const float* inverse_theta = nullptr;  // 1 / (theta + epsilon)
  float* log_theta_gradient = nullptr;   // added to

  Lookahead ahead;  // for NB, which has no product of its own to fetch the next tile behind
};

// The tile's nonzero counts and their parameters, side by side.
struct NonzeroScratch {
  static constexpr Index capacity = 2 * (group_cells * panel_width + 16 * vector_slack);
  AlignedVector<std::int32_t> position = AlignedVector<std::int32_t>(capacity);
  AlignedVector<std::int32_t> theta_position = position;
  AlignedVector<float> count = AlignedVector<float>(capacity);
  AlignedVector<float> mu = count;
  AlignedVector<float> pi = count;
  AlignedVector<float> theta = count;
};

// Returns the tile's log likelihood.
double likelihood_and_gradients(const LikelihoodTile& tile, NonzeroScratch& scratch);

}  // namespace syncyte::cpu
