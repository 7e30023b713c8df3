#include "engine/cpu/layers/dense_activation.hpp"

#include <cmath>

#include "engine/cpu/kernels/wide_loops.hpp"
#include "engine/cpu/layers/norms.hpp"

namespace syncyte::cpu {

DenseActivation::DenseActivation(const Layer& layer, const Capacity& capacity, StackRows rows)
    : layer_(layer),
      width_(layer.linear.matrix.columns),
      rows_(rows),
      kept_(layer.dropout_rate > 0 ? rows.most(capacity) * width_ : 0) {
  const AlignedVector<double> sums(width_);
  const AlignedVector<float> zeros(width_);
  const AlignedVector<float> ones(width_, 1);
  const DenseRows tile(dense_tile_rows, width_);
  // Without batch norm these values stay, and change nothing.
  shares_.assign(capacity.threads, {sums, sums, sums, sums, zeros, ones, ones, zeros, zeros, zeros, zeros,
                                    zeros, tile, tile, AlignedVector<float>(dense_tile_rows)});
}

void DenseActivation::start_measuring(const Worker& worker) {
  Share& own = shares_[worker.thread];
  for (auto* sums : {&own.sum, &own.sum_of_squares, &own.shift_gradient, &own.scale_gradient})
    std::ranges::fill(*sums, 0);
}

// A tile's moments are taken about its first row, so that single precision loses nothing to a large mean.
void DenseActivation::measure(const Worker& worker, const DenseRows& values, Range tile) {
  if (!measures(worker)) return;
  Share& own = shares_[worker.thread];
  with_wide_loops([&] {
    std::ranges::fill(own.first, 0);
    std::ranges::fill(own.second, 0);
    float* const first = own.first.data();
    float* const second = own.second.data();
    const float* const origin = values.row(tile.begin);
    for (Index row = tile.begin; row < tile.end; ++row) {
      const float* const x = values.row(row);
#pragma omp simd
      for (Index i = 0; i < width_; ++i) {
        first[i] += x[i] - origin[i];
        second[i] += (x[i] - origin[i]) * (x[i] - origin[i]);
      }
    }
    for (Index i = 0; i < width_; ++i) {
      const double at_origin = static_cast<double>(tile.size()) * origin[i];
      own.sum[i] += first[i] + at_origin;
      own.sum_of_squares[i] += second[i] + (2.0 * first[i] + at_origin) * origin[i];
    }
  });
}

void DenseActivation::finish_measuring(const Worker& worker) {
  if (!layer_.batch_norm) return;
  const BatchNorm& norm = *layer_.batch_norm;
  if (worker.training()) worker.meet(Phase::classes);
  Share& own = shares_[worker.thread];
  const auto n = static_cast<double>(worker.block.size() * rows_.per_cell(worker));
  for (Index i = 0; i < width_; ++i) {
    double mean = worker.statistics[norm.statistics + i];
    double variance = worker.statistics[norm.statistics + width_ + i];
    if (worker.training()) {
      mean = variance = 0;
      for (const Share& share : shares_) {
        mean += share.sum[i] / n;
        variance += share.sum_of_squares[i] / n;
      }
      variance -= mean * mean;
      if (worker.thread == 0 && !worker.pass.statistics.empty()) {
        worker.pass.statistics[norm.statistics + i] += worker.statistics_weight * mean;
        worker.pass.statistics[norm.statistics + width_ + i] +=
            worker.statistics_weight * variance * n / (n - 1);
      }
    }
    own.mean[i] = static_cast<float>(mean);
    own.inverse_deviation[i] = static_cast<float>(1 / std::sqrt(variance + batch_norm_epsilon));
    own.factor[i] = worker.weights[norm.affine.at(0, i)] * own.inverse_deviation[i];
    own.shift[i] = worker.weights[norm.affine.at(1, i)];
  }
}

DenseView DenseActivation::apply(const Worker& worker, const DenseRows& values, Range tile,
                                 bool is_first_visit) {
  Share& own = shares_[worker.thread];
  with_wide_loops([&] {
    const float rate = dropout_rate(worker);
    const float boost = 1 / (1 - rate);
    const Index width = width_;
    const float* const mean = own.mean.data();
    const float* const factor = own.factor.data();
    const float* const shift = own.shift.data();
    for (Index r = 0; r < tile.size(); ++r) {
      const Index row = tile.begin + r;
      const float* const x = values.row(row);
      float* const y = layer_.layer_norm ? own.normalized.row(r) : own.result.row(r);
      float* const h = own.result.row(r);
#pragma omp simd
      for (Index i = 0; i < width; ++i) y[i] = (x[i] - mean[i]) * factor[i] + shift[i];
      if (layer_.layer_norm) own.layer_norm_factor[r] = normalize_row(y, width);
#pragma omp simd
      for (Index i = 0; i < width; ++i)
        h[i] = y[i] < 0 ? 0 : y[i];  // a NaN is kept, so that it reaches the loss
      if (rate == 0) continue;
      std::uint8_t* const kept = &kept_[row * width];
      if (is_first_visit) {
        const Noise noise =
            rows_.by_class() ? worker.pass.noise.of_class(rows_.classes[row]) : worker.pass.noise;
        noise.dropout_mask(worker.block.cells[row / rows_.per_cell(worker)], layer_.id, rate,
                           std::span(kept, width));
      }
#pragma omp simd
      for (Index i = 0; i < width; ++i) h[i] *= boost * static_cast<float>(kept[i]);
    }
  });
  return own.result.view({0, tile.size()});
}

void DenseActivation::back_to_batch_norm(const Worker& worker, const DenseRows& values, ConstPanel from,
                                         DenseRows& gradient, Range tile) {
  Share& own = shares_[worker.thread];
  with_wide_loops([&] {
    const float boost = 1 / (1 - dropout_rate(worker));
    const Index width = width_;
    std::ranges::fill(own.first, 0);
    std::ranges::fill(own.second, 0);
    float* const first = own.first.data();
    float* const second = own.second.data();
    const float* const mean = own.mean.data();
    for (Index r = 0; r < tile.size(); ++r) {
      const float* const x = values.row(tile.begin + r);
      const float* const h = own.result.row(r);
      const float* const incoming = from.row(r);
      float* const g = gradient.row(tile.begin + r);
#pragma omp simd
      for (Index i = 0; i < width; ++i) g[i] = (h[i] > 0 ? boost : 0.0F) * incoming[i];
      if (layer_.layer_norm)
        normalize_row_backward(own.normalized.row(r), own.layer_norm_factor[r], width, g);
      if (!layer_.batch_norm) continue;
#pragma omp simd
      for (Index i = 0; i < width; ++i) {
        first[i] += g[i];
        second[i] += g[i] * (x[i] - mean[i]);
      }
    }
    for (Index i = 0; i < width; ++i) {
      own.shift_gradient[i] += first[i];
      own.scale_gradient[i] += second[i] * own.inverse_deviation[i];
    }
  });
}

void DenseActivation::sum_gradients(const Worker& worker, std::span<float> weight_gradient,
                                    Index first_weight) {
  if (!layer_.batch_norm) return;
  Share& own = shares_[worker.thread];
  for (Index i = 0; i < width_; ++i) {
    weight_gradient[layer_.batch_norm->affine.at(0, i) - first_weight] =
        static_cast<float>(own.scale_gradient[i]);
    weight_gradient[layer_.batch_norm->affine.at(1, i) - first_weight] =
        static_cast<float>(own.shift_gradient[i]);
  }
  std::ranges::fill(own.mean_gradient, 0);
  std::ranges::fill(own.mean_product, 0);
  // In training the mean and variance depend on the rows too; running statistics do not.
  if (!worker.training()) return;
  worker.meet(Phase::classes);
  const auto n = static_cast<double>(worker.block.size() * rows_.per_cell(worker));
  for (const Share& share : shares_) {
    for (Index i = 0; i < width_; ++i) {
      own.mean_gradient[i] += static_cast<float>(share.shift_gradient[i] / n);
      own.mean_product[i] += static_cast<float>(share.scale_gradient[i] / n) * own.inverse_deviation[i];
    }
  }
}

void DenseActivation::through_batch_norm(const Worker& worker, const DenseRows& values, DenseRows& gradient,
                                         Range tile) {
  if (!layer_.batch_norm) return;
  const Share& own = shares_[worker.thread];
  with_wide_loops([&] {
    const float* const mean = own.mean.data();
    const float* const factor = own.factor.data();
    const float* const mean_gradient = own.mean_gradient.data();
    const float* const mean_product = own.mean_product.data();
    for (Index row = tile.begin; row < tile.end; ++row) {
      const float* const x = values.row(row);
      float* const g = gradient.row(row);
#pragma omp simd
      for (Index i = 0; i < width_; ++i)
        g[i] = factor[i] * (g[i] - mean_gradient[i] - (x[i] - mean[i]) * mean_product[i]);
    }
  });
}

}  // namespace syncyte::cpu
