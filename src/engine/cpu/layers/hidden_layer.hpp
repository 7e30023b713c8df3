#pragma once

#include <optional>

#include "engine/cpu/layers/dense_layer.hpp"
#include "engine/cpu/layers/norms.hpp"

namespace syncyte::cpu {

// A layer of a stack: linear map, batch norm, layer norm, ReLU and dropout.
class HiddenLayer {
 public:
  HiddenLayer(const Layer& layer, const Capacity& capacity);

  DenseLayer& linear() { return linear_; }

  // From linear().output() to the input of the next map.
  void activate(const Worker& worker, LayerInput& next);
  // From the gradients of `next` to those of linear().input().
  void backward(const Worker& worker, const LayerInput& next);
  // Needs every thread to be through `backward`.
  void deliver_gradient(const Worker& worker);

 private:
  Activations& normalized() { return batch_norm_ ? batch_norm_output_ : linear_.output(); }
  float dropout_rate(const Worker& worker) const { return worker.training() ? layer_.dropout_rate : 0; }

  Layer layer_;
  DenseLayer linear_;
  std::optional<BatchNormalizer> batch_norm_;
  std::optional<LayerNormalizer> layer_norm_;
  Activations batch_norm_output_;
  std::vector<AlignedVector<std::uint8_t>> kept_;  // by thread: the units of one cell that dropout leaves
};

// The layers of a stack in turn. `head` is the input of the map that follows them.
class HiddenStack {
 public:
  HiddenStack(const std::vector<Layer>& layers, const Capacity& capacity);

  DenseLayer& first() { return layers_[0].linear(); }

  // From first().output().
  void finish(const Worker& worker, LayerInput& head);
  void backward(const Worker& worker, LayerInput& head);
  // Needs every thread to be through `backward`.
  void deliver_gradient(const Worker& worker);

 private:
  LayerInput& input_after(std::size_t i, LayerInput& head) {
    return i + 1 < layers_.size() ? layers_[i + 1].linear().input() : head;
  }

  std::vector<HiddenLayer> layers_;
};

}  // namespace syncyte::cpu
