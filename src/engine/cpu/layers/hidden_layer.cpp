#include "engine/cpu/layers/hidden_layer.hpp"

namespace syncyte::cpu {

HiddenLayer::HiddenLayer(const Layer& layer, const Capacity& capacity)
    : layer_(layer),
      linear_(layer.linear, capacity.layout, capacity.cells, capacity.threads),
      batch_norm_output_(layer.batch_norm ? capacity.cells : 0, layer.linear.matrix.columns),
      kept_(capacity.threads,
            AlignedVector<std::uint8_t>(round_up(layer.linear.matrix.columns, panel_width))) {
  if (layer.batch_norm) batch_norm_.emplace(*layer.batch_norm, capacity.threads);
  if (layer.layer_norm) layer_norm_.emplace(layer.linear.matrix.columns, capacity.cells);
}

void HiddenLayer::activate(const Worker& worker, LayerInput& next) {
  if (batch_norm_) batch_norm_->forward(worker, linear_.output(), batch_norm_output_);
  if (layer_norm_) layer_norm_->forward(worker, normalized());

  const std::span kept(kept_[worker.thread].data(), layer_.linear.matrix.columns);
  std::ranges::fill(kept, 1);
  const float rate = dropout_rate(worker);
  const Range cells = worker.cells();
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    if (rate > 0) worker.pass.noise.dropout_mask(worker.block.cells[cell], layer_.id, rate, kept);
    next.set_rectified(worker, cell, normalized().row(cell), kept.data(), 1 / (1 - rate));
  }
}

void HiddenLayer::backward(const Worker& worker, const LayerInput& next) {
  Activations& gradient = linear_.output_gradient();
  const Range cells = worker.cells();
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    next.unpack_gradient(cell, 1 / (1 - dropout_rate(worker)), gradient.row(cell));
  }
  if (layer_norm_) layer_norm_->backward(worker, normalized(), gradient);
  if (batch_norm_) batch_norm_->backward(worker, linear_.output(), gradient);
  linear_.backward(worker);
}

void HiddenLayer::deliver_gradient(const Worker& worker) {
  linear_.deliver_gradient(worker);
  if (batch_norm_) batch_norm_->deliver_gradient(worker);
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
