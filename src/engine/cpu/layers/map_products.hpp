#pragma once

#include "engine/cpu/kernels/transposed.hpp"
#include "engine/cpu/layers/layer_input.hpp"

namespace syncyte::cpu {

// One thread's three products of a LayerInput and a panel of a map's weights, of which so many `columns`
// count. `weights` starts at the first row after the genes, and `gradient` is that of the panel's outputs.
class MapProducts {
 public:
  // It finds the gradient of up to `most_rows` rows of the weights.
  MapProducts(const LayerInput& input, Index most_cells, Index most_rows);

  void forward(const LayerInput& input, Range cells, ConstPanel weights, Index columns, Panel out,
               const Lookahead& ahead = {});
  // Adds to `sums`, which is laid out as LayerInput::sums().
  void backward(const LayerInput& input, Range cells, ConstPanel weights, Index columns, ConstPanel gradient,
                Panel sums, const Lookahead& ahead = {});

  // Readies some rows of the weights, once all the block's inputs are set.
  void transpose(const LayerInput& input, Index n_cells, Range rows);
  // Then the gradient of some of those rows, over a group of cells.
  void weight_gradient(Index group, Range rows, ConstPanel gradient, Index columns, float* out,
                       bool accumulate, const Lookahead& ahead);

 private:
  LeftFactor of_gradient_, of_inputs_;
  RightFactor right_;
  Range cells_;
  Range dense_rows_;  // of those that are ready
  DenseView inputs_;  // [dense rows, cells], as a left factor
  Index terms_per_group_;
  Transposed listed_;
};

}  // namespace syncyte::cpu
