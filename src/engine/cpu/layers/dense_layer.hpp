#pragma once

#include "engine/cpu/kernels/transposed.hpp"
#include "engine/cpu/layers/layer_input.hpp"

namespace syncyte::cpu {

// A linear map with few outputs, for the worker's own cells.
class DenseLayer {
 public:
  DenseLayer(const Linear& linear, const NetworkPlan& layout, Index max_cells, int n_threads);

  LayerInput& input() { return input_; }
  Activations& output() { return output_; }
  Activations& output_gradient() { return output_gradient_; }

  void forward(const Worker& worker);
  // From output_gradient() to input().gradients().
  void backward(const Worker& worker);
  // Needs every thread to be through `backward`.
  void deliver_gradient(const Worker& worker);

 private:
  Linear linear_;
  LayerInput input_;
  Activations output_;
  Activations output_gradient_;
  std::vector<Transposed> transposed_;  // by thread
};

// Delivers the gradient of the rows `first_row + columns` of `matrix`: inputs' transpose times
// `output_gradient`. `values` stand in for those of `inputs`.
void deliver_products(const Worker& worker, const Transposed& inputs, const float* values, Range columns,
                      Activations& output_gradient, const Matrix& matrix, Index first_row, Phase phase);

}  // namespace syncyte::cpu
