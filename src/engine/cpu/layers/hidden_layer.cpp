#include "engine/cpu/layers/hidden_layer.hpp"

namespace syncyte::cpu {

HiddenLayer::HiddenLayer(const Layer& layer, const Capacity& capacity)
    : linear_(layer.linear, capacity), activation_(layer, capacity, {}, Phase::hidden_layers) {}

void HiddenLayer::activate(const Worker& worker, LayerInput& next) {
  const Range cells = worker.cells();
  activation_.start_measuring(worker);
  for_each_tile(cells, [&](Range tile) { activation_.measure(worker, linear_.output(), tile); });
  activation_.finish_measuring(worker);
  for_each_tile(cells,
                [&](Range tile) { activation_.apply(worker, linear_.output(), tile, true, next.units()); });
  next.finish_units(worker);
}

void HiddenLayer::backward(const Worker& worker, const LayerInput& next) {
  const Activations& values = linear_.output();
  Activations& gradient = linear_.output_gradient();
  for_each_tile(worker.cells(), [&](Range tile) {
    activation_.back_to_batch_norm(worker, values, next.gradient().from(tile.begin), gradient, tile);
  });
  activation_.sum_gradients(worker);
  for_each_tile(worker.cells(),
                [&](Range tile) { activation_.through_batch_norm(worker, values, gradient, tile); });
  linear_.backward(worker);
}

void HiddenLayer::deliver_gradient(const Worker& worker) {
  linear_.deliver_gradient(worker, activation_.measures(worker));
  activation_.deliver_gradient(worker);
}

HiddenStack::HiddenStack(const std::vector<Layer>& layers, const Capacity& capacity) {
  layers_.reserve(layers.size());
  for (const Layer& layer : layers) layers_.emplace_back(layer, capacity);
}

void HiddenStack::finish(const Worker& worker, LayerInput& head) {
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    if (i > 0) layers_[i].linear().forward(worker);
    layers_[i].activate(worker, input_after(i, head));
  }
}

void HiddenStack::backward(const Worker& worker, LayerInput& head) {
  for (std::size_t i = layers_.size(); i-- > 0;) layers_[i].backward(worker, input_after(i, head));
}

void HiddenStack::deliver_gradient(const Worker& worker) {
  for (HiddenLayer& layer : layers_) layer.deliver_gradient(worker);
}

}  // namespace syncyte::cpu
