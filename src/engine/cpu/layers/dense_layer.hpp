#pragma once

#include "engine/cpu/layers/map_products.hpp"

namespace syncyte::cpu {

// A linear map with few outputs, for the worker's own cells.
class DenseLayer {
 public:
  DenseLayer(const Linear& linear, const Capacity& capacity);

  LayerInput& input() { return input_; }
  Activations& output() { return output_; }
  Activations& output_gradient() { return output_gradient_; }

  void forward(const Worker& worker);
  // From output_gradient() to input().gradient().
  void backward(const Worker& worker);
  // Needs every thread to be through `backward`. If the output `is_centred` over the block, the bias has no
  // effect, and gets a gradient of 0 in place of rounding errors.
  void deliver_gradient(const Worker& worker, bool is_centred = false);

 private:
  Linear linear_;
  LayerInput input_;
  Activations output_;
  Activations output_gradient_;
  std::vector<MapProducts> products_;  // by thread
};

// Delivers the gradient of the rows `first_row + rows` of `matrix`, a tile at a time. For each group of cells
// it calls add(group, some of the rows, their panel of `output_gradient`, its columns, where they go).
template <class Add>
void deliver_products(const Worker& worker, Range rows, Activations& output_gradient, const Matrix& matrix,
                      Index first_row, Phase phase, const Add& add) {
  constexpr Index tile_rows = 64;
  alignas(cache_line_bytes) std::array<float, tile_rows * panel_width> tile;
  for (Index panel = 0; panel < matrix.panels(); ++panel) {
    for (Index i = 0; i < rows.pieces(tile_rows); ++i) {
      const Range some = rows.piece(i, tile_rows);
      const Index offset = matrix.panel_row(panel, first_row + some.begin);
      Worker::Destination to = worker.destination(offset, tile.data());
      for (Index group = 0; group < worker.all_cells().pieces(group_cells); ++group, to.holds_sums = true) {
        add(group, some, output_gradient.panel(panel).from(group * group_cells).view(),
            columns_of(matrix, panel).size(), to);
      }
      worker.complete(offset, to.rows, some.size() * panel_width, phase);
    }
  }
  worker.clock.charge(phase);
}

}  // namespace syncyte::cpu
