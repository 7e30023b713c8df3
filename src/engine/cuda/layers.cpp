#include "layers.hpp"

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

Stack::Stack(DeviceMemory& memory, const std::vector<Layer>& layers, Index rows, Index blocks) {
  for (const Layer& layer : layers) {
    const Index width = layer.linear.matrix.columns;
    const Index normed_rows = layer.layer_norm ? rows : 0;
    const Index normed_blocks = layer.batch_norm ? blocks : 0;
    layers_.push_back({layer, memory.plan_grid(rows, width), memory.plan_grid(rows, width),
                       memory.plan_grid(rows, width), memory.plan_grid(normed_rows, width),
                       memory.plan_grid(normed_blocks, 2 * width), memory.plan_grid(normed_blocks, width),
                       memory.plan_grid(normed_blocks, 2 * round_up(width, panel_width)),
                       memory.plan<float>(normed_rows)});
  }
}

SmallMap Stack::first_map(const LayerPass& pass, Signal input) const {
  SmallMap map = small_map(pass, layers_.front().layer.linear, input, first_linear());
  map.bias = nullptr;
  return map;
}

HiddenJob Stack::job_for(const LayerPass& pass, const Arrays& arrays) {
  const Layer& layer = arrays.layer;
  HiddenJob job{.width = outputs_of(layer.linear),
                .bias = pass.weights_of(layer.linear).bias,
                .linear = arrays.linear,
                .block_statistics = arrays.block_statistics,
                .inverse_deviations = arrays.inverse_deviations,
                .normalized = arrays.normalized,
                .row_inverse_deviations = arrays.row_inverse_deviations.data(),
                .dropout_rate = layer.dropout_rate,
                .layer = static_cast<int>(layer.id),
                .output = arrays.output};
  if (layer.linear.n_one_hot > 0) {
    job.categories = pass.categories;
    job.categories.weights = pass.weights_of(layer.linear).one_hots;
  }
  if (layer.batch_norm) {
    job.affine = pass.order.grid(pass.weights, layer.batch_norm->affine);
    job.running = pass.statistics + layer.batch_norm->statistics;
  }
  return job;
}

void Stack::forward(const LayerPass& pass) const {
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    if (i > 0) multiply_forward(pass, layers_[i].layer.linear, layers_[i - 1].output, layers_[i].linear);
    activate(pass.lanes.main.stream(), pass.rows, job_for(pass, layers_[i]));
  }
}

void Stack::sum_statistics(const LayerPass& pass) const {
  for (const Arrays& arrays : layers_) {
    const auto& norm = arrays.layer.batch_norm;
    if (!norm || !pass.rows.is_training) continue;
    pass.column_sums.add({{pass.rows.blocks},
                          arrays.block_statistics,
                          2 * outputs_of(arrays.layer.linear),
                          {pass.summed_statistics + norm->statistics}});
  }
}

void Stack::backward(const LayerPass& pass, Grid input) const {
  for (std::size_t i = layers_.size(); i-- > 0;) {
    const Arrays& own = layers_[i];
    const Linear& linear = own.layer.linear;
    activate_backward(pass.lanes.main.stream(), pass.rows, job_for(pass, own), own.gradient,
                      own.affine_gradients);
    pass.lanes.branch();
    if (i > 0) multiply_backward(pass, linear, own.gradient, layers_[i - 1].gradient);
    add_weight_gradient(pass, linear, i > 0 ? layers_[i - 1].output : input, own.gradient);
    if (!own.layer.batch_norm) continue;
    const Grid affine = pass.order.grid(pass.gradient, own.layer.batch_norm->affine);
    for (const int row : {0, 1}) {
      pass.column_sums.add({{pass.rows.blocks},
                            own.affine_gradients,
                            outputs_of(linear),
                            affine.from_row(row),
                            row * affine.stride});
    }
  }
}

}  // namespace syncyte::cuda
