#include "layers.hpp"

namespace syncyte::cuda {
namespace {

int outputs_of(const Linear& linear) {
  return static_cast<int>(linear.matrix.columns);
}
int inputs_of(const Linear& linear) {
  return static_cast<int>(linear.bias_row()) + 1;
}

}  // namespace

void multiply_forward(const LayerPass& pass, const Linear& linear, Grid input, Grid output) {
  pass.lanes.main.multiply({input}, {grid_of(pass.weights, linear.matrix)}, output, pass.rows.size(),
                           outputs_of(linear), inputs_of(linear));
}

void multiply_backward(const LayerPass& pass, const Linear& linear, Grid output_gradient, Grid input_gradient,
                       bool accumulate) {
  pass.lanes.main.multiply(
      {output_gradient}, {grid_of(pass.weights, linear.matrix).from_row(linear.n_genes), true},
      input_gradient, pass.rows.size(), static_cast<int>(linear.n_dense), outputs_of(linear), accumulate);
}

// For the genes this is a dense product with mostly zeros, which a GPU does faster than it could scatter
// them.
void add_weight_gradient(const LayerPass& pass, const Linear& linear, Grid input, Grid output_gradient) {
  const Grid gradient = grid_of(pass.gradient, linear.matrix);
  pass.lanes.side.multiply({input, true}, {output_gradient}, gradient, inputs_of(linear), outputs_of(linear),
                           pass.rows.size());
  if (linear.n_one_hot == 0) return;
  for (const OneHot& one_hot : pass.one_hots) {
    add_group_sums(pass.lanes.side.stream(), pass.groups[one_hot.column], output_gradient, outputs_of(linear),
                   gradient.from_row(inputs_of(linear) + one_hot.first_row));
  }
}

Stack::Stack(DeviceMemory& memory, const std::vector<Layer>& layers, Index rows, Index blocks) {
  for (const Layer& layer : layers) {
    const Index width = layer.linear.matrix.columns;
    const Index normed_rows = layer.layer_norm ? rows : 0;
    const Index normed_blocks = layer.batch_norm ? blocks : 0;
    layers_.push_back({layer, memory.plan_grid(rows, width), memory.plan_grid(rows, width + 1),
                       memory.plan_grid(rows, width), memory.plan_grid(normed_rows, width),
                       memory.plan_grid(normed_blocks, 2 * width), memory.plan_grid(normed_blocks, width),
                       memory.plan_grid(normed_blocks, 2 * round_up(width, panel_width)),
                       memory.plan<float>(normed_rows)});
  }
}

HiddenJob Stack::job_for(const LayerPass& pass, const Arrays& arrays) {
  const Layer& layer = arrays.layer;
  HiddenJob job{.width = outputs_of(layer.linear),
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
    job.categories.weights = grid_of(pass.weights, layer.linear.matrix).from_row(inputs_of(layer.linear));
  }
  if (layer.batch_norm) {
    job.affine = grid_of(pass.weights, layer.batch_norm->affine);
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
    add_group_sums(pass.lanes.side.stream(), {pass.rows.blocks}, arrays.block_statistics,
                   2 * outputs_of(arrays.layer.linear), {pass.summed_statistics + norm->statistics});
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
    const Grid affine = grid_of(pass.gradient, own.layer.batch_norm->affine);
    for (const int row : {0, 1}) {
      add_group_sums(pass.lanes.side.stream(), {pass.rows.blocks},
                     own.affine_gradients.view().from_column(Index{row} * affine.stride), outputs_of(linear),
                     affine.from_row(row));
    }
  }
}

}  // namespace syncyte::cuda
