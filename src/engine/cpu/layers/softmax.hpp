#pragma once

#include "engine/cpu/kernels/links.hpp"
#include "engine/cpu/layers/worker.hpp"

namespace syncyte::cpu {

// One thread's part of the softmax over genes. It couples all genes, forwards through its denominator and
// backwards through the sum of the gradients, so the threads meet twice and the tiles are kept in between.
// Panels are numbered among those that the thread takes.
class SoftmaxShare {
 public:
  SoftmaxShare(Index panels, Index max_cells);

  // Where the logits go.
  float* logits(Index panel, Range cells) { return &exponentials_[tile_start(panel, cells)]; }
  // In the denominator, the panel counts so many `times`.
  void exponentiate(Index panel, Range cells, Index n_genes, float times);
  // Once every panel is exponentiated. Has a barrier.
  void normalize(const Worker& worker, Index panels, std::span<const SoftmaxShare> all);

  // Returns a tile of means, which the caller overwrites with the gradient of their logarithms.
  float* means(const float* library_sizes, Index panel, Range cells);
  void note_gradient(Index panel, Range cells);
  // Once every panel's gradient is noted. Has a barrier.
  void sum_gradients(const Worker& worker, std::span<const SoftmaxShare> all);

  // By cell: that of the logarithm of its library size.
  std::span<const float> total_gradient() const { return total_gradient_; }
  const float* logit_gradient(Index panel, Range cells);

  // The exponentials and the gradients that follow this tile's; null after the last.
  using Tiles = std::array<const float*, 2>;
  Tiles next_tiles(Index panel, Range cells) const {
    const Index start = tile_start(panel, {cells.end, cells.end});
    return start < std::ssize(gradients_) ? Tiles{&exponentials_[start], &gradients_[start]} : Tiles{};
  }

 private:
  Index tile_start(Index panel, Range cells) const {
    return (panel * max_cells_ + cells.begin) * panel_width;
  }
  Index row_start(Index panel, Range cells) const { return panel * max_cells_ + cells.begin; }
  // factors_ <- the cells' weights in this panel, times `multipliers` and `times`.
  const float* weigh(Index panel, Range cells, const float* multipliers, float times);

  Index max_cells_;
  std::vector<float> times_;           // by panel
  AlignedVector<float> exponentials_;  // [panels, cells, panel_width]: exp(logit - the panel's maximum)
  AlignedVector<float> gradients_;     // the same shape
  AlignedVector<float> weights_;       // [panels, cells]: maxima, and then what turns exponentials into rho
  AlignedVector<float> sums_;          // [panels, cells]
  // By cell. Other threads read the partial ones, which are over this thread's genes.
  AlignedVector<float> partial_maximum_, partial_sum_, partial_gradient_;
  AlignedVector<float> total_gradient_, factors_;
};

}  // namespace syncyte::cpu
