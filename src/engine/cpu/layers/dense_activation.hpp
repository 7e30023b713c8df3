#pragma once

#include "engine/cpu/kernels/activation.hpp"
#include "engine/cpu/kernels/dense_products.hpp"
#include "engine/cpu/kernels/noise.hpp"
#include "engine/cpu/layers/worker.hpp"

namespace syncyte::cpu {

inline constexpr Index dense_tile_rows = NoiseRows::capacity;

template <class Visit>
void for_each_tile(Range rows, const Visit& visit) {
  for (Index i = 0; i < rows.pieces(dense_tile_rows); ++i) visit(rows.piece(i, dense_tile_rows));
}

// A stack's rows: one for each cell, or one for each of the classes that the pass takes of each cell.
struct StackRows {
  std::span<const std::int32_t> classes;  // by row, with room for all; empty for the former

  bool by_class() const { return !classes.empty(); }
  Index most(const Capacity& capacity) const { return by_class() ? std::ssize(classes) : capacity.cells; }
  Index per_cell(const Worker& worker) const { return by_class() ? worker.classes_per_cell() : 1; }
  Range own(const Worker& worker) const {
    return {worker.cells().begin * per_cell(worker), worker.cells().end * per_cell(worker)};
  }
  // Of up to dense_tile_rows.
  NoiseRows noise(const Worker& worker, Range tile) const;
  // Standard normals for the worker's own rows.
  void draw_latents(const Worker& worker, Index width, Panel out) const;
};

// What follows a hidden linear map: batch norm, layer norm, ReLU and dropout, a tile at a time.
// `values` is always the map's output.
class DenseActivation {
 public:
  DenseActivation(const Layer& layer, const Capacity& capacity, StackRows rows, Phase phase);

  // Batch norm's statistics, over all threads' tiles. The last call has a barrier.
  bool measures(const Worker& worker) const { return layer_.batch_norm && worker.training(); }
  void start_measuring(const Worker& worker);
  void measure(const Worker& worker, const DenseRows& values, Range tile);
  void finish_measuring(const Worker& worker);

  // The result lasts until the thread's next call, unless it goes `to` an array of all rows. Dropout is drawn
  // at a tile's first visit, and kept.
  DenseView apply(const Worker& worker, const DenseRows& values, Range tile, bool is_first_visit,
                  Panel to = {});

  // Backwards. From the gradient of that result to that of batch norm's.
  void back_to_batch_norm(const Worker& worker, const DenseRows& values, ConstPanel from, DenseRows& gradient,
                          Range tile);
  // After all tiles. Has a barrier.
  void sum_gradients(const Worker& worker);
  // From there to the gradient of `values`, in place.
  void through_batch_norm(const Worker& worker, const DenseRows& values, DenseRows& gradient, Range tile);

  // Batch norm's own gradient. The first writes the thread's part into a buffer that starts at weight number
  // `first_weight`. The second, in its place, needs every thread to be through its tiles.
  void write_gradient(const Worker& worker, std::span<float> buffer, Index first_weight) const;
  void deliver_gradient(const Worker& worker) const;

 private:
  // A thread's, by unit. Other threads read the sums, which are over this thread's rows.
  struct Share {
    AlignedVector<double> sum, sum_of_squares, shift_gradient, scale_gradient;
    AlignedVector<float> mean, inverse_deviation, factor, shift, mean_gradient, mean_product, first, second;
    DenseRows result;  // a tile
  };

  float dropout_rate(const Worker& worker) const { return worker.training() ? layer_.dropout_rate : 0; }
  ActivationTile tile_of(const Worker& worker, const DenseRows& values, Range tile);

  Layer layer_;
  Index width_;
  StackRows rows_;
  Phase phase_;
  std::vector<std::uint8_t> kept_;              // [rows, width], with dropout
  std::vector<float> row_means_, row_factors_;  // with layer norm
  std::vector<Share> shares_;
};

}  // namespace syncyte::cpu
