#include "engine/cpu/layers/softmax.hpp"

#include <cmath>
#include <limits>

namespace syncyte::cpu {

SoftmaxShare::SoftmaxShare(Index panels, Index max_cells)
    : max_cells_(round_up(max_cells, vector_slack)),
      times_(panels),
      exponentials_(panels * max_cells_ * panel_width),
      gradients_(exponentials_.size()),
      weights_(panels * max_cells_),
      sums_(weights_.size()),
      partial_maximum_(max_cells_),
      partial_sum_(max_cells_),
      partial_gradient_(max_cells_),
      total_gradient_(max_cells_),
      factors_(max_cells_) {}

void SoftmaxShare::exponentiate(Index panel, Range cells, Index n_genes, float times) {
  times_[panel] = times;
  const Index start = row_start(panel, cells);
  exponentiate_rows(logits(panel, cells), cells.size(), n_genes, &weights_[start], &sums_[start]);
}

void SoftmaxShare::normalize(const Worker& worker, Index panels, std::span<const SoftmaxShare> all) {
  const Index n = worker.block.size();
  std::ranges::fill(partial_maximum_, std::numeric_limits<float>::lowest());
  std::ranges::fill(partial_sum_, 0);
  std::ranges::fill(partial_gradient_, 0);
  for (Index panel = 0; panel < panels; ++panel) {
    const float* const maxima = &weights_[panel * max_cells_];
    for (Index c = 0; c < n; ++c) partial_maximum_[c] = std::max(partial_maximum_[c], maxima[c]);
  }
  for (Index panel = 0; panel < panels; ++panel) {
    float* const weights = &weights_[panel * max_cells_];
    for (Index c = 0; c < n; ++c) weights[c] -= partial_maximum_[c];
    exp_each(weights, n);
    const float times = times_[panel];
    for (Index c = 0; c < n; ++c) partial_sum_[c] += times * weights[c] * sums_[panel * max_cells_ + c];
  }
  worker.meet(Phase::likelihood);

  for (Index c = 0; c < n; ++c) {
    float maximum = partial_maximum_[c];
    for (const SoftmaxShare& share : all) maximum = std::max(maximum, share.partial_maximum_[c]);
    float total = 0;
    for (const SoftmaxShare& share : all)
      total += share.partial_sum_[c] * std::exp(share.partial_maximum_[c] - maximum);
    factors_[c] = std::exp(partial_maximum_[c] - maximum) / total;
  }
  for (Index panel = 0; panel < panels; ++panel) {
    for (Index c = 0; c < n; ++c) weights_[panel * max_cells_ + c] *= factors_[c];
  }
}

const float* SoftmaxShare::weigh(Index panel, Range cells, const float* multipliers, float times) {
  const float* const weights = &weights_[row_start(panel, cells)];
  for (Index c = 0; c < cells.size(); ++c) factors_[c] = times * weights[c] * multipliers[cells.begin + c];
  return factors_.data();
}

float* SoftmaxShare::means(const float* library_sizes, Index panel, Range cells) {
  const Index start = tile_start(panel, cells);
  scale_rows(&exponentials_[start], weigh(panel, cells, library_sizes, 1), cells.size(), &gradients_[start]);
  return &gradients_[start];
}

void SoftmaxShare::note_gradient(Index panel, Range cells) {
  add_row_sums(&gradients_[tile_start(panel, cells)], cells.size(), &partial_gradient_[cells.begin]);
}

void SoftmaxShare::sum_gradients(const Worker& worker, std::span<const SoftmaxShare> all) {
  worker.meet(Phase::likelihood);
  std::ranges::fill(total_gradient_, 0);
  for (const SoftmaxShare& share : all) {
    for (Index c = 0; c < worker.block.size(); ++c) total_gradient_[c] += share.partial_gradient_[c];
  }
}

// The gradient of a logit is that of its ln(mu), less rho times the sum of those over all genes.
const float* SoftmaxShare::logit_gradient(Index panel, Range cells) {
  const Index start = tile_start(panel, cells);
  subtract_scaled_rows(&exponentials_[start], weigh(panel, cells, total_gradient_.data(), times_[panel]),
                       cells.size(), &gradients_[start]);
  return &gradients_[start];
}

}  // namespace syncyte::cpu
