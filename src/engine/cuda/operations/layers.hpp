#pragma once

#include "engine/cuda/device/lane.hpp"
#include "engine/cuda/device/weight_order.hpp"

// Linear maps and stacks of layers.
namespace syncyte::cuda {

// Sums down columns, in the side lane. They wait until they are flushed, so that one launch takes many.
class ColumnSums {
 public:
  explicit ColumnSums(const Stream& side) : side_(side) {}

  // The side lane must already follow what wrote the values.
  void add(const SumJob& job);
  void flush();

 private:
  const Stream& side_;
  SumJobs waiting_;
};

// The rows of a pass, and what every layer needs of them.
struct LayerPass {
  const Lanes& lanes;
  ColumnSums& column_sums;
  const WeightOrder& order;
  PassRows rows;
  float* weights;
  const float* statistics;
  float* gradient;           // zeroed in the side lane
  float* summed_statistics;  // likewise
  CategoryRows categories;   // without their weights
  std::span<const OneHot> one_hots;
  std::span<const Groups> groups;  // by column of codes; sorted in the side lane

  MapGrids weights_of(const Linear& linear) const { return order.grids(weights, linear); }
};

// Some rows' values, and their gradients.
struct Signal {
  Grid values;
  Grid gradient;
};

struct DeviceSignal {
  DeviceSignal() = default;
  DeviceSignal(DeviceMemory& memory, Index rows, Index columns)
      : values(memory.plan_grid(rows, columns)), gradient(memory.plan_grid(rows, columns)) {}
  operator Signal() const { return {values, gradient}; }

  DeviceGrid values;
  DeviceGrid gradient;
};

// Without the bias.
void multiply_forward(const LayerPass& pass, const Linear& linear, Grid input, Grid output);
void multiply_backward(const LayerPass& pass, const Linear& linear, Grid output_gradient,
                       Grid input_gradient);
// In the side lane, which must already follow what wrote `output_gradient`.
void add_weight_gradient(const LayerPass& pass, const Linear& linear, Grid input, Grid output_gradient);

// From the real inputs that follow any genes.
SmallMap small_map(const LayerPass& pass, const Linear& linear, Signal input, Signal output);

// What follows a layer's linear map: its bias and one-hots, its norms, ReLU and dropout.
class Activation {
 public:
  struct Grids {
    Grid linear;
    Grid output;
    Grid gradient;  // of the output, which `backward` turns into that of the map
  };

  Activation(DeviceMemory& memory, const Layer& layer, Index rows, Index blocks);

  const Layer& layer() const { return layer_; }
  void forward(const LayerPass& pass, const Grids& grids) const;
  void backward(const LayerPass& pass, const Grids& grids) const;
  // These two are in the side lane, which must already follow those.
  void sum_statistics(const LayerPass& pass) const;
  void sum_affine_gradient(const LayerPass& pass) const;

 private:
  HiddenJob job_for(const LayerPass& pass, const Grids& grids) const;

  Layer layer_;
  DeviceGrid normalized_, block_statistics_, inverse_deviations_, affine_gradients_;
  DeviceArray<float> row_inverse_deviations_;
};

class Stack {
 public:
  Stack(DeviceMemory& memory, const std::vector<Layer>& layers, Index rows, Index blocks);

  // The first layer's linear map is the caller's to compute, as far as its bias.
  Signal first_linear() const { return {layers_.front().linear, layers_.front().gradient}; }
  SmallMap first_map(const LayerPass& pass, Signal input) const;
  Signal output() const { return {layers_.back().output, layers_.back().gradient}; }

  // From first_linear() to output().
  void forward(const LayerPass& pass) const;
  // In the side lane.
  void sum_statistics(const LayerPass& pass) const;
  // From the gradient of output() to that of first_linear(), with those of all the weights.
  void backward(const LayerPass& pass, Grid input) const;
  // The same without the weights', and all in the main lane.
  void pull_back(const LayerPass& pass) const;

 private:
  struct Arrays {
    Activation activation;
    DeviceGrid linear, output, gradient;

    const Linear& map() const { return activation.layer().linear; }
    Activation::Grids grids() const { return {linear, output, gradient}; }
  };

  std::vector<Arrays> layers_;
};

// A narrow network: a stack, which may have no layers, and a head.
struct Tower {
  Tower(DeviceMemory& memory, const Encoder& part, Index n_inputs, Index rows, Index blocks);

  SmallMap first_map(const LayerPass& pass) const { return stack.first_map(pass, input); }
  SmallMap head_map(const LayerPass& pass) const;
  // From `input` to `output`.
  void forward(const LayerPass& pass) const;
  // Once the head's outputs have their gradient, and then its inputs: those of all the weights.
  void backward(const LayerPass& pass) const;

  const Encoder& place;
  Stack stack;
  DeviceSignal input, output;
};

}  // namespace syncyte::cuda
