#include "engine/cpu/layers/head_norm.hpp"

#include <cmath>

#include "engine/cpu/kernels/panel_norm.hpp"

namespace syncyte::cpu {

void PanelNorm::take_running(const BatchNorm& norm, Index panel, const float* statistics) {
  const Range units = columns_of(norm.affine, panel);
  const float* const first = statistics + norm.statistics + units.begin;
  means = variances = {};
  std::copy_n(first, units.size(), means.begin());
  std::copy_n(first + norm.affine.columns, units.size(), variances.begin());
}

void PanelNorm::take_weights(const BatchNorm& norm, Index panel, const float* weights) {
  const ConstPanel affine = panel_of(weights, norm.affine, panel);
#pragma omp simd
  for (Index i = 0; i < panel_width; ++i) {
    inverse_deviations[i] = 1 / std::sqrt(variances[i] + batch_norm_epsilon);
    factors[i] = affine.row(0)[i] * inverse_deviations[i];
    shifts[i] = affine.row(1)[i];
  }
}

void PanelNorm::apply(const float* tile, Index cells, float* out) const {
  rescale_columns(tile, cells, means.data(), factors.data(), shifts.data(), out);
}

HeadNorm::HeadNorm(const Layer& head, Index max_cells)
    : matrix_(head.linear.matrix),
      place_(head.batch_norm.value()),
      products_(max_cells * panel_width),
      gradients_(products_.size()) {}

void HeadNorm::multiply_and_measure(const Worker& worker, const LayerInput& input, MapProducts& products,
                                    Index panel) {
  panel_ = panel;
  products.forward(input, worker.all_cells(), panel_of(worker.weights, matrix_, panel), panel_width,
                   {products_.data()});
  if (worker.training()) {
    measure_columns(products_.data(), worker.block.size(), norm_.means.data(), norm_.variances.data());
  } else {
    norm_.take_running(place_, panel, worker.statistics);
  }
  norm_.take_weights(place_, panel, worker.weights);
}

void HeadNorm::forward(const Worker& worker, const LayerInput& input, MapProducts& products, Index panel,
                       Range cells, float* output) {
  if (cells.begin == 0) multiply_and_measure(worker, input, products, panel);
  norm_.apply(&products_[cells.begin * panel_width], cells.size(), output);
  if (cells.begin > 0 || !worker.training() || worker.pass.statistics.empty()) return;
  const auto n = static_cast<float>(worker.block.size());
  const Range units = columns_of(place_.affine, panel);
  float* const sums = &worker.pass.statistics[place_.statistics + units.begin];
  for (Index i = 0; i < units.size(); ++i) {
    sums[i] += norm_.means[i];
    sums[place_.affine.columns + i] += norm_.variances[i] * n / (n - 1);
  }
}

const float* HeadNorm::backward(const Worker& worker, const LayerInput& input, MapProducts& products,
                                Index panel, Range cells, const float* output_gradient) {
  std::copy_n(output_gradient, cells.size() * panel_width, &gradients_[cells.begin * panel_width]);
  const Index n = worker.block.size();
  if (cells.end < n) return nullptr;
  if (panel != panel_) multiply_and_measure(worker, input, products, panel);

  // As the norm's weights lie: the scales' gradients, then the shifts'.
  alignas(cache_line_bytes) std::array<float, 2 * panel_width> own;
  alignas(cache_line_bytes) PanelNorm::Row offsets;
  alignas(cache_line_bytes) PanelNorm::Row slopes;
  sum_column_gradients(gradients_.data(), products_.data(), n, norm_.means.data(), &own[panel_width],
                       own.data());
  // In training the mean and variance depend on the cells too; running statistics do not.
  const float feedback = worker.training() ? 1 / static_cast<float>(n) : 0;
  for (Index i = 0; i < panel_width; ++i) {
    own[i] *= norm_.inverse_deviations[i];
    offsets[i] = feedback * own[panel_width + i];
    slopes[i] = feedback * own[i] * norm_.inverse_deviations[i];
  }
  pull_back_columns(gradients_.data(), products_.data(), n, norm_.means.data(), norm_.factors.data(),
                    offsets.data(), slopes.data());
  worker.deliver(place_.affine.panel_row(panel, 0), own.data(), std::ssize(own), Phase::head_products);
  return gradients_.data();
}

}  // namespace syncyte::cpu
