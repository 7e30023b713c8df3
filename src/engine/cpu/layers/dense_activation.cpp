#include "engine/cpu/layers/dense_activation.hpp"

#include <cmath>

namespace syncyte::cpu {

NoiseRows StackRows::noise(const Worker& worker, Range tile) const {
  NoiseRows rows;
  const Noise& noise = worker.pass.noise;
  const Index n = per_cell(worker);
  for (Index row = tile.begin; row < tile.end; ++row)
    rows.add(by_class() ? noise.of_class(classes[row]) : noise, worker.block.cells[row / n]);
  return rows;
}

void StackRows::draw_latents(const Worker& worker, Index width, Panel out) const {
  for_each_tile(own(worker),
                [&](Range tile) { cpu::draw_latents(noise(worker, tile), width, out.from(tile.begin)); });
}

DenseActivation::DenseActivation(const Layer& layer, const Capacity& capacity, StackRows rows, Phase phase)
    : layer_(layer),
      width_(layer.linear.matrix.columns),
      rows_(rows),
      phase_(phase),
      kept_(layer.dropout_rate > 0 ? rows.most(capacity) * width_ : 0),
      row_means_(layer.layer_norm ? rows.most(capacity) : 0),
      row_factors_(row_means_) {
  const AlignedVector<double> sums(width_);
  const AlignedVector<float> zeros(width_);
  const DenseRows tile(dense_tile_rows, width_);
  shares_.assign(capacity.threads,
                 {sums, sums, sums, sums, zeros, zeros, zeros, zeros, zeros, zeros, zeros, zeros, tile});
}

void DenseActivation::start_measuring(const Worker& worker) {
  Share& own = shares_[worker.thread];
  for (auto* sums : {&own.sum, &own.sum_of_squares, &own.shift_gradient, &own.scale_gradient})
    std::ranges::fill(*sums, 0);
}

void DenseActivation::measure(const Worker& worker, const DenseRows& values, Range tile) {
  if (!measures(worker)) return;
  Share& own = shares_[worker.thread];
  add_moments(values.from(tile.begin), tile.size(), width_,
              {own.sum.data(), own.sum_of_squares.data(), own.first.data(), own.second.data()});
}

void DenseActivation::finish_measuring(const Worker& worker) {
  if (!layer_.batch_norm) return;
  const BatchNorm& norm = *layer_.batch_norm;
  if (worker.training()) worker.meet(phase_);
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

ActivationTile DenseActivation::tile_of(const Worker& worker, const DenseRows& values, Range tile) {
  Share& own = shares_[worker.thread];
  const float rate = dropout_rate(worker);
  return {.rows = tile.size(),
          .width = width_,
          .values = values.from(tile.begin),
          .has_batch_norm = layer_.batch_norm.has_value(),
          .mean = own.mean.data(),
          .factor = own.factor.data(),
          .shift = own.shift.data(),
          .inverse_deviation = own.inverse_deviation.data(),
          .has_layer_norm = layer_.layer_norm,
          .row_mean = layer_.layer_norm ? &row_means_[tile.begin] : nullptr,
          .row_factor = layer_.layer_norm ? &row_factors_[tile.begin] : nullptr,
          .kept = rate > 0 ? &kept_[tile.begin * width_] : nullptr,
          .boost = 1 / (1 - rate)};
}

DenseView DenseActivation::apply(const Worker& worker, const DenseRows& values, Range tile,
                                 bool is_first_visit, Panel to) {
  if (const float rate = dropout_rate(worker); is_first_visit && rate > 0)
    draw_dropout(rows_.noise(worker, tile), layer_.id, rate, width_, &kept_[tile.begin * width_]);
  const ActivationTile own = tile_of(worker, values, tile);
  if (is_first_visit && layer_.layer_norm) measure_rows(own);
  const Panel result = to.data != nullptr ? to.from(tile.begin) : shares_[worker.thread].result.panel(0, 0);
  activate_rows(own, result);
  return {result.data, tile.size(), width_, result.stride};
}

void DenseActivation::back_to_batch_norm(const Worker& worker, const DenseRows& values, ConstPanel from,
                                         DenseRows& gradient, Range tile) {
  Share& own = shares_[worker.thread];
  pull_back_activation(
      tile_of(worker, values, tile), from, gradient.panel(tile.begin, 0),
      {own.shift_gradient.data(), own.scale_gradient.data(), own.first.data(), own.second.data()});
}

void DenseActivation::sum_gradients(const Worker& worker) {
  if (!layer_.batch_norm) return;
  Share& own = shares_[worker.thread];
  std::ranges::fill(own.mean_gradient, 0);
  std::ranges::fill(own.mean_product, 0);
  // In training the mean and variance depend on the rows too; running statistics do not.
  if (!worker.training()) return;
  worker.meet(phase_);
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
  pull_back_batch_norm(tile_of(worker, values, tile), own.mean_gradient.data(), own.mean_product.data(),
                       gradient.panel(tile.begin, 0));
}

void DenseActivation::write_gradient(const Worker& worker, std::span<float> buffer,
                                     Index first_weight) const {
  if (!layer_.batch_norm) return;
  const Share& own = shares_[worker.thread];
  const Matrix& affine = layer_.batch_norm->affine;
  for (Index i = 0; i < width_; ++i) {
    buffer[affine.at(0, i) - first_weight] = static_cast<float>(own.scale_gradient[i]);
    buffer[affine.at(1, i) - first_weight] = static_cast<float>(own.shift_gradient[i]);
  }
}

void DenseActivation::deliver_gradient(const Worker& worker) const {
  if (!layer_.batch_norm) return;
  const Matrix& affine = layer_.batch_norm->affine;
  const Range panels = worker.share({0, affine.panels()});
  for (Index panel = panels.begin; panel < panels.end; ++panel) {
    const Range units = columns_of(affine, panel);
    // As the weights lie: the scales, then the shifts.
    alignas(cache_line_bytes) std::array<float, 2 * panel_width> total{};
    for (const Share& share : shares_) {
      for (Index i = 0; i < units.size(); ++i) {
        total[i] += static_cast<float>(share.scale_gradient[units.begin + i]);
        total[panel_width + i] += static_cast<float>(share.shift_gradient[units.begin + i]);
      }
    }
    worker.deliver(affine.panel_row(panel, 0), total.data(), std::ssize(total), phase_);
  }
}

}  // namespace syncyte::cpu
