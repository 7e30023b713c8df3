#include "engine/cpu/layers/norms.hpp"

#include <cmath>

#include "engine/cpu/kernels/layer_norm.hpp"

namespace syncyte::cpu {

BatchNormalizer::BatchNormalizer(const BatchNorm& place, int n_threads)
    : place_(place), width_(place.affine.columns) {
  const AlignedVector<float> zeros(round_up(width_, panel_width));
  units_.assign(n_threads, {zeros, zeros, zeros, zeros, zeros, zeros, zeros, zeros, zeros, zeros, zeros});
}

// Each thread takes the moments of its own cells about their own mean, and then pools all threads'.
void BatchNormalizer::measure(const Worker& worker, const Activations& values) {
  Units& own = units_[worker.thread];
  const Range cells = worker.cells();
  std::ranges::fill(own.partial_mean, 0);
  std::ranges::fill(own.partial_squares, 0);
  const float weight = 1 / static_cast<float>(std::max<Index>(1, cells.size()));
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    const float* const x = values.row(cell);
    for (Index i = 0; i < width_; ++i) own.partial_mean[i] += weight * x[i];
  }
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    const float* const x = values.row(cell);
    for (Index i = 0; i < width_; ++i)
      own.partial_squares[i] += (x[i] - own.partial_mean[i]) * (x[i] - own.partial_mean[i]);
  }
  worker.meet(Phase::hidden_layers);

  const auto n = static_cast<float>(worker.block.size());
  const auto share_of = [&](int thread) {
    return static_cast<float>(worker.all_cells().part(thread, worker.team.size()).size()) / n;
  };
  std::ranges::fill(own.mean, 0);
  std::ranges::fill(own.variance, 0);
  for (int thread = 0; thread < worker.team.size(); ++thread) {
    const float share = share_of(thread);
    for (Index i = 0; i < width_; ++i) own.mean[i] += share * units_[thread].partial_mean[i];
  }
  for (int thread = 0; thread < worker.team.size(); ++thread) {
    const float share = share_of(thread);
    for (Index i = 0; i < width_; ++i) {
      const float offset = units_[thread].partial_mean[i] - own.mean[i];
      own.variance[i] += units_[thread].partial_squares[i] / n + share * offset * offset;
    }
  }
  if (worker.thread != 0 || worker.pass.statistics.empty()) return;
  for (Index i = 0; i < width_; ++i) {
    worker.pass.statistics[place_.statistics + i] += worker.statistics_weight * own.mean[i];
    worker.pass.statistics[place_.statistics + width_ + i] +=
        worker.statistics_weight * own.variance[i] * n / (n - 1);
  }
}

void BatchNormalizer::forward(const Worker& worker, Activations& values, Activations& output) {
  Units& own = units_[worker.thread];
  if (worker.training()) {
    measure(worker, values);
  } else {
    std::copy_n(worker.statistics + place_.statistics, width_, own.mean.begin());
    std::copy_n(worker.statistics + place_.statistics + width_, width_, own.variance.begin());
  }
  for (Index i = 0; i < width_; ++i) {
    own.inverse_deviation[i] = 1 / std::sqrt(own.variance[i] + batch_norm_epsilon);
    own.scale[i] = worker.weights[place_.affine.at(0, i)];
    own.shift[i] = worker.weights[place_.affine.at(1, i)];
  }
  const Range cells = worker.cells();
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    float* const x = values.row(cell);
    float* const y = output.row(cell);
    for (Index i = 0; i < width_; ++i) x[i] = (x[i] - own.mean[i]) * own.inverse_deviation[i];
    for (Index i = 0; i < width_; ++i) y[i] = own.scale[i] * x[i] + own.shift[i];
  }
}

void BatchNormalizer::backward(const Worker& worker, const Activations& standardized, Activations& gradient) {
  Units& own = units_[worker.thread];
  const Range cells = worker.cells();
  std::ranges::fill(own.partial_scale_gradient, 0);
  std::ranges::fill(own.partial_shift_gradient, 0);
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    const float* const x = standardized.row(cell);
    const float* const g = gradient.row(cell);
    for (Index i = 0; i < width_; ++i) own.partial_scale_gradient[i] += g[i] * x[i];
    for (Index i = 0; i < width_; ++i) own.partial_shift_gradient[i] += g[i];
  }
  worker.meet(Phase::hidden_layers);

  std::ranges::fill(own.scale_gradient, 0);
  std::ranges::fill(own.shift_gradient, 0);
  for (const Units& other : units_) {
    for (Index i = 0; i < width_; ++i) own.scale_gradient[i] += other.partial_scale_gradient[i];
    for (Index i = 0; i < width_; ++i) own.shift_gradient[i] += other.partial_shift_gradient[i];
  }
  // In training the mean and variance depend on the cells too; running statistics do not.
  const float feedback = worker.training() ? 1 / static_cast<float>(worker.block.size()) : 0;
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    const float* const x = standardized.row(cell);
    float* const g = gradient.row(cell);
    for (Index i = 0; i < width_; ++i) {
      g[i] = own.scale[i] * own.inverse_deviation[i] *
             (g[i] - feedback * (own.shift_gradient[i] + x[i] * own.scale_gradient[i]));
    }
  }
}

void BatchNormalizer::deliver_gradient(const Worker& worker) const {
  const Units& own = units_[worker.thread];
  const Range panels = worker.share({0, place_.affine.panels()});
  for (Index panel = panels.begin; panel < panels.end; ++panel) {
    const Index first = panel * panel_width;
    worker.deliver(place_.affine.panel_row(panel, 0), &own.scale_gradient[first], panel_width,
                   Phase::hidden_layers);
    worker.deliver(place_.affine.panel_row(panel, 1), &own.shift_gradient[first], panel_width,
                   Phase::hidden_layers);
  }
}

void LayerNormalizer::forward(const Worker& worker, Activations& values) {
  const Range cells = worker.cells();
  for (Index cell = cells.begin; cell < cells.end; ++cell)
    inverse_deviation_[cell] = normalize_row(values.row(cell), width_);
}

void LayerNormalizer::backward(const Worker& worker, const Activations& normalized,
                               Activations& gradient) const {
  const Range cells = worker.cells();
  for (Index cell = cells.begin; cell < cells.end; ++cell)
    normalize_row_backward(normalized.row(cell), inverse_deviation_[cell], width_, gradient.row(cell));
}

}  // namespace syncyte::cpu
