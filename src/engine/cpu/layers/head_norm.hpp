#pragma once

#include "engine/cpu/layers/map_products.hpp"

namespace syncyte::cpu {

// Batch norm on one panel of a head's genes.
struct PanelNorm {
  using Row = std::array<float, panel_width>;

  // The first two are for the caller to fill, unless it takes the running ones.
  void take_running(const BatchNorm& norm, Index panel, const float* statistics);
  void take_weights(const BatchNorm& norm, Index panel, const float* weights);
  void apply(const float* tile, Index cells, float* out) const;

  alignas(cache_line_bytes) Row means{};
  Row variances{}, inverse_deviations{}, factors{}, shifts{};
};

// A thread's part of a head that has batch norm. The thread has all the block's cells for its genes, so no
// threads meet. Such a head has few inputs, and its product is done again on the way back rather than kept.
class HeadNorm {
 public:
  HeadNorm(const Layer& head, Index max_cells);

  // The head's output for a group of cells. A panel's groups come in order.
  void forward(const Worker& worker, const LayerInput& input, MapProducts& products, Index panel, Range cells,
               float* output);
  // Takes the gradient of that. After the last group it delivers the norm's own, and returns that of the
  // product for all the cells; until then null.
  const float* backward(const Worker& worker, const LayerInput& input, MapProducts& products, Index panel,
                        Range cells, const float* output_gradient);

 private:
  void multiply_and_measure(const Worker& worker, const LayerInput& input, MapProducts& products,
                            Index panel);

  Matrix matrix_;
  BatchNorm place_;
  Index panel_ = 0;  // that the next three are of
  PanelNorm norm_;
  AlignedVector<float> products_, gradients_;  // [cells, panel_width]
};

}  // namespace syncyte::cpu
