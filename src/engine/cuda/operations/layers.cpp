#include "engine/cuda/operations/layers.hpp"

#include <utility>

namespace syncyte::cuda {
namespace {

int outputs_of(const Linear& linear) {
  return static_cast<int>(linear.matrix.columns);
}
int aligned_inputs(const Linear& linear) {
  return in_whole_vectors(linear.bias_row());
}
int aligned_outputs(const Linear& linear) {
  return in_whole_vectors(linear.matrix.columns);
}

}  // namespace

void ColumnSums::add(const SumJob& job) {
  if (waiting_.size == std::ssize(waiting_.jobs)) flush();
  waiting_.jobs[waiting_.size++] = job;
}

void ColumnSums::flush() {
  add_group_sums(side_, std::exchange(waiting_, {}));
}

void multiply_forward(const LayerPass& pass, const Linear& linear, Grid input, Grid output) {
  pass.lanes.main.multiply({input}, {pass.weights_of(linear).inputs}, output, pass.rows.size(),
                           aligned_outputs(linear), aligned_inputs(linear));
}

void multiply_backward(const LayerPass& pass, const Linear& linear, Grid output_gradient,
                       Grid input_gradient) {
  pass.lanes.main.multiply({output_gradient}, {pass.weights_of(linear).inputs, true}, input_gradient,
                           pass.rows.size(), aligned_inputs(linear), aligned_outputs(linear));
}

// For the genes this is a dense product with mostly zeros, which a GPU does faster than it could scatter
// them.
void add_weight_gradient(const LayerPass& pass, const Linear& linear, Grid input, Grid output_gradient) {
  const MapGrids gradient = pass.order.grids(pass.gradient, linear);
  pass.lanes.side.multiply({input, true}, {output_gradient}, gradient.inputs, aligned_inputs(linear),
                           aligned_outputs(linear), pass.rows.size());
  if (linear.has_bias)
    pass.column_sums.add({{pass.rows.size()}, output_gradient, outputs_of(linear), {gradient.bias}});
  if (linear.n_one_hot == 0) return;
  for (const OneHot& one_hot : pass.one_hots) {
    pass.column_sums.add({pass.groups[one_hot.column], output_gradient, outputs_of(linear),
                          gradient.one_hots.from_row(one_hot.first_row)});
  }
}

SmallMap small_map(const LayerPass& pass, const Linear& linear, Signal input, Signal output) {
  const MapGrids weights = pass.weights_of(linear);
  return {weights.inputs.from_row(linear.n_genes),
          weights.bias,
          static_cast<int>(linear.n_dense),
          outputs_of(linear),
          input.values,
          output.values,
          input.gradient,
          output.gradient};
}

Activation::Activation(DeviceMemory& memory, const Layer& layer, Index rows, Index blocks) : layer_(layer) {
  const Index width = layer.linear.matrix.columns;
  if (layer.layer_norm) {
    normalized_ = memory.plan_grid(rows, width);
    row_inverse_deviations_ = memory.plan<float>(rows);
  }
  if (!layer.batch_norm) return;
  block_statistics_ = memory.plan_grid(blocks, 2 * width);
  inverse_deviations_ = memory.plan_grid(blocks, width);
  affine_gradients_ = memory.plan_grid(blocks, 2 * round_up(width, panel_width));
}

HiddenJob Activation::job_for(const LayerPass& pass, const Grids& grids) const {
  HiddenJob job{.width = outputs_of(layer_.linear),
                .bias = pass.weights_of(layer_.linear).bias,
                .linear = grids.linear,
                .block_statistics = block_statistics_,
                .inverse_deviations = inverse_deviations_,
                .normalized = normalized_,
                .row_inverse_deviations = row_inverse_deviations_.data(),
                .dropout_rate = layer_.dropout_rate,
                .layer = static_cast<int>(layer_.id),
                .output = grids.output,
                .rectifies = layer_.rectifies};
  if (layer_.linear.n_one_hot > 0) {
    job.categories = pass.categories;
    job.categories.weights = pass.weights_of(layer_.linear).one_hots;
  }
  if (layer_.batch_norm) {
    job.affine = pass.order.grid(pass.weights, layer_.batch_norm->affine);
    job.running = pass.statistics + layer_.batch_norm->statistics;
  }
  return job;
}

void Activation::forward(const LayerPass& pass, const Grids& grids) const {
  activate(pass.lanes.main.stream(), pass.rows, job_for(pass, grids));
}

void Activation::backward(const LayerPass& pass, const Grids& grids) const {
  activate_backward(pass.lanes.main.stream(), pass.rows, job_for(pass, grids), grids.gradient,
                    affine_gradients_);
}

void Activation::sum_statistics(const LayerPass& pass) const {
  if (!layer_.batch_norm || !pass.rows.is_training) return;
  pass.column_sums.add({{pass.rows.blocks},
                        block_statistics_,
                        2 * outputs_of(layer_.linear),
                        {pass.summed_statistics + layer_.batch_norm->statistics}});
}

void Activation::sum_affine_gradient(const LayerPass& pass) const {
  if (!layer_.batch_norm) return;
  const Grid affine = pass.order.grid(pass.gradient, layer_.batch_norm->affine);
  for (const int row : {0, 1}) {
    pass.column_sums.add({{pass.rows.blocks},
                          affine_gradients_,
                          outputs_of(layer_.linear),
                          affine.from_row(row),
                          row * affine.stride});
  }
}

Stack::Stack(DeviceMemory& memory, const std::vector<Layer>& layers, Index rows, Index blocks) {
  for (const Layer& layer : layers) {
    const Index width = layer.linear.matrix.columns;
    layers_.push_back({Activation(memory, layer, rows, blocks), memory.plan_grid(rows, width),
                       memory.plan_grid(rows, width), memory.plan_grid(rows, width)});
  }
}

SmallMap Stack::first_map(const LayerPass& pass, Signal input) const {
  SmallMap map = small_map(pass, layers_.front().map(), input, first_linear());
  map.bias = nullptr;
  return map;
}

void Stack::forward(const LayerPass& pass) const {
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    const Arrays& own = layers_[i];
    if (i > 0) multiply_forward(pass, own.map(), layers_[i - 1].output, own.linear);
    own.activation.forward(pass, own.grids());
  }
}

void Stack::sum_statistics(const LayerPass& pass) const {
  for (const Arrays& own : layers_) own.activation.sum_statistics(pass);
}

void Stack::backward(const LayerPass& pass, Grid input) const {
  for (std::size_t i = layers_.size(); i-- > 0;) {
    const Arrays& own = layers_[i];
    own.activation.backward(pass, own.grids());
    pass.lanes.branch();
    if (i > 0) multiply_backward(pass, own.map(), own.gradient, layers_[i - 1].gradient);
    add_weight_gradient(pass, own.map(), i > 0 ? layers_[i - 1].output : input, own.gradient);
    own.activation.sum_affine_gradient(pass);
  }
}

void Stack::pull_back(const LayerPass& pass) const {
  for (std::size_t i = layers_.size(); i-- > 0;) {
    const Arrays& own = layers_[i];
    own.activation.backward(pass, own.grids());
    if (i > 0) multiply_backward(pass, own.map(), own.gradient, layers_[i - 1].gradient);
  }
}

Tower::Tower(DeviceMemory& memory, const Encoder& part, Index n_inputs, Index rows, Index blocks)
    : place(part),
      stack(memory, part.layers, rows, blocks),
      input(memory, rows, n_inputs),
      output(memory, rows, part.head.matrix.columns) {}

SmallMap Tower::head_map(const LayerPass& pass) const {
  return small_map(pass, place.head, place.layers.empty() ? input : stack.output(), output);
}

void Tower::backward(const LayerPass& pass) const {
  pass.lanes.branch();
  add_weight_gradient(pass, place.head, head_map(pass).in, output.gradient);
  stack.backward(pass, input.values);
}

void Tower::forward(const LayerPass& pass) const {
  if (!place.layers.empty()) map_rows(pass.lanes.main.stream(), pass.rows.size(), first_map(pass));
  stack.forward(pass);
  map_rows(pass.lanes.main.stream(), pass.rows.size(), head_map(pass));
}

}  // namespace syncyte::cuda
