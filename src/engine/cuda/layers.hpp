#pragma once

#include "lane.hpp"

// Linear maps and stacks of layers. On the GPU a matrix is row-major, in the room that its panels take on the
// host. A map's input has a 1 after its last column, so that the bias is part of the product.
namespace syncyte::cuda {

inline Grid grid_of(float* buffer, const Matrix& matrix) {
  return {buffer + matrix.offset, static_cast<int>(matrix.panels() * panel_width)};
}

// The rows of a pass, and what every layer needs of them.
struct LayerPass {
  const Lanes& lanes;
  PassRows rows;
  float* weights;
  const float* statistics;
  float* gradient;           // zeroed in the side lane
  float* summed_statistics;  // likewise
  CategoryRows categories;   // without their weights
  std::span<const OneHot> one_hots;
  std::span<const Groups> groups;  // by column of codes; sorted in the side lane
};

void multiply_forward(const LayerPass& pass, const Linear& linear, Grid input, Grid output);
// The gradient of the real inputs that follow any genes.
void multiply_backward(const LayerPass& pass, const Linear& linear, Grid output_gradient, Grid input_gradient,
                       bool accumulate = false);
// In the side lane, which must already follow what wrote `output_gradient`.
void add_weight_gradient(const LayerPass& pass, const Linear& linear, Grid input, Grid output_gradient);

class Stack {
 public:
  Stack(DeviceMemory& memory, const std::vector<Layer>& layers, Index rows, Index blocks);

  // Where the first layer's linear map goes; the caller computes it.
  Grid first_linear() const { return layers_.front().linear; }
  Grid first_gradient() const { return layers_.front().gradient; }
  Grid output() const { return layers_.back().output; }
  Grid output_gradient() const { return layers_.back().gradient; }

  // From first_linear() to output().
  void forward(const LayerPass& pass) const;
  // In the side lane.
  void sum_statistics(const LayerPass& pass) const;
  // From output_gradient() to first_gradient(), with the gradients of all the weights.
  void backward(const LayerPass& pass, Grid input) const;

 private:
  struct Arrays {
    Layer layer;
    DeviceGrid linear, output, gradient, normalized, block_statistics, inverse_deviations, affine_gradients;
    DeviceArray<float> row_inverse_deviations;
  };

  static HiddenJob job_for(const LayerPass& pass, const Arrays& arrays);

  std::vector<Arrays> layers_;
};

}  // namespace syncyte::cuda
