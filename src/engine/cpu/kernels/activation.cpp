// Plain loops, which the compiler vectorises for each instruction set.
#include "engine/cpu/kernels/activation.hpp"

#include "engine/cpu/kernels/layer_norm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/activation.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace syncyte::cpu::HWY_NAMESPACE {
namespace {

// Sums along a row take no more than eight lanes, so AVX-512 rounds them as AVX2 does.
constexpr int sum_lanes = std::min<int>(8, HWY_LANES(float));

// The moments are taken about the first row, so that single precision loses nothing to a large mean.
void add_moments(ConstPanel values, Index rows, Index width, const UnitSums& sums) {
  float* const first = sums.first_scratch;
  float* const second = sums.second_scratch;
  std::fill_n(first, width, 0.0F);
  std::fill_n(second, width, 0.0F);
  const float* const origin = values.row(0);
  for (Index r = 0; r < rows; ++r) {
    const float* const x = values.row(r);
#pragma omp simd
    for (Index i = 0; i < width; ++i) {
      first[i] += x[i] - origin[i];
      second[i] += (x[i] - origin[i]) * (x[i] - origin[i]);
    }
  }
  for (Index i = 0; i < width; ++i) {
    const double at_origin = static_cast<double>(rows) * origin[i];
    sums.first[i] += first[i] + at_origin;
    sums.second[i] += second[i] + (2.0 * first[i] + at_origin) * origin[i];
  }
}

HWY_FLATTEN void activate_rows(const ActivationTile& tile) {
  const Index width = tile.width;
  const float boost = tile.boost;
  const float* const mean = tile.mean;
  const float* const factor = tile.factor;
  const float* const shift = tile.shift;
  for (Index r = 0; r < tile.rows; ++r) {
    const float* const x = tile.values.row(r);
    float* const h = tile.result.row(r);
    float* const y = tile.has_layer_norm ? tile.normalized.row(r) : h;
#pragma omp simd
    for (Index i = 0; i < width; ++i) y[i] = (x[i] - mean[i]) * factor[i] + shift[i];
    if (tile.has_layer_norm) tile.layer_norm_factor[r] = normalize_row<sum_lanes>(y, width);
#pragma omp simd
    for (Index i = 0; i < width; ++i) h[i] = y[i] < 0 ? 0 : y[i];
    if (tile.kept == nullptr) continue;
    const std::uint8_t* const kept = tile.kept + r * width;
#pragma omp simd
    for (Index i = 0; i < width; ++i) h[i] *= boost * static_cast<float>(kept[i]);
  }
}

HWY_FLATTEN void pull_back_activation(const ActivationTile& tile, ConstPanel incoming, Panel gradient,
                                      const UnitSums& sums) {
  const Index width = tile.width;
  const float boost = tile.boost;
  const float* const mean = tile.mean;
  float* const first = sums.first_scratch;
  float* const second = sums.second_scratch;
  std::fill_n(first, width, 0.0F);
  std::fill_n(second, width, 0.0F);
  for (Index r = 0; r < tile.rows; ++r) {
    const float* const x = tile.values.row(r);
    const float* const h = tile.result.row(r);
    const float* const from = incoming.row(r);
    float* const g = gradient.row(r);
#pragma omp simd
    for (Index i = 0; i < width; ++i) g[i] = (h[i] > 0 ? boost : 0.0F) * from[i];
    if (tile.has_layer_norm)
      normalize_row_backward<sum_lanes>(tile.normalized.row(r), tile.layer_norm_factor[r], width, g);
    if (!tile.has_batch_norm) continue;
#pragma omp simd
    for (Index i = 0; i < width; ++i) {
      first[i] += g[i];
      second[i] += g[i] * (x[i] - mean[i]);
    }
  }
  if (!tile.has_batch_norm) return;
  for (Index i = 0; i < width; ++i) {
    sums.first[i] += first[i];
    sums.second[i] += second[i] * tile.inverse_deviation[i];
  }
}

void pull_back_batch_norm(const ActivationTile& tile, const float* offsets, const float* slopes,
                          Panel gradient) {
  const Index width = tile.width;
  const float* const mean = tile.mean;
  const float* const factor = tile.factor;
  for (Index r = 0; r < tile.rows; ++r) {
    const float* const x = tile.values.row(r);
    float* const g = gradient.row(r);
#pragma omp simd
    for (Index i = 0; i < width; ++i) g[i] = factor[i] * (g[i] - offsets[i] - (x[i] - mean[i]) * slopes[i]);
  }
}

}  // namespace
}  // namespace syncyte::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace syncyte::cpu {

HWY_EXPORT(add_moments);
HWY_EXPORT(activate_rows);
HWY_EXPORT(pull_back_activation);
HWY_EXPORT(pull_back_batch_norm);

void add_moments(ConstPanel values, Index rows, Index width, const UnitSums& sums) {
  HWY_DYNAMIC_DISPATCH(add_moments)(values, rows, width, sums);
}

void activate_rows(const ActivationTile& tile) {
  HWY_DYNAMIC_DISPATCH(activate_rows)(tile);
}

void pull_back_activation(const ActivationTile& tile, ConstPanel incoming, Panel gradient,
                          const UnitSums& sums) {
  HWY_DYNAMIC_DISPATCH(pull_back_activation)(tile, incoming, gradient, sums);
}

void pull_back_batch_norm(const ActivationTile& tile, const float* offsets, const float* slopes,
                          Panel gradient) {
  HWY_DYNAMIC_DISPATCH(pull_back_batch_norm)(tile, offsets, slopes, gradient);
}

}  // namespace syncyte::cpu
#endif
