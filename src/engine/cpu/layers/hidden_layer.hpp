#pragma once

#include "engine/cpu/layers/dense_activation.hpp"
#include "engine/cpu/layers/dense_layer.hpp"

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
  DenseLayer linear_;
  DenseActivation activation_;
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
