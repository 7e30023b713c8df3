#include "engine/cpu/kernels/links.hpp"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/links.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engine/cpu/kernels/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace syncyte::cpu::HWY_NAMESPACE {
namespace {

static_assert(lanes <= vector_slack);

HWY_INLINE void fill_padding(float* tile, Index cells, Index n_genes, float value) {
  if (n_genes == panel_width) return;
  for (Index c = 0; c < cells; ++c)
    std::fill(tile + c * panel_width + n_genes, tile + (c + 1) * panel_width, value);
}

void log_one_plus_each(const float* in, float* out, Index n) {
  Index i = 0;
  for (; i + lanes <= n; i += lanes) store(log_one_plus(load(in + i)), out + i);
  const auto rest = static_cast<std::size_t>(n - i);
  hn::StoreN(log_one_plus(hn::LoadN(floats, in + i, rest)), floats, out + i, rest);
}

void exp_each(float* values, Index n) {
  for (Index i = 0; i < n; i += lanes) store(exp_clamped(load(values + i)), values + i);
}

void log_each(float* values, Index n) {
  for (Index i = 0; i < n; i += lanes) store(log_normal(load(values + i)), values + i);
}

void theta_row(const float* log_theta, float* theta, float* inverse) {
  for (Index i = 0; i < panel_width; i += lanes) {
    const Vec value = exp_clamped(load(log_theta + i));
    store(value, theta + i);
    store(splat(1) / (value + splat(likelihood_epsilon)), inverse + i);
  }
}

void exponentiate_rows(float* tile, Index cells, Index n_genes, float* maxima, float* sums) {
  fill_padding(tile, cells, n_genes, std::numeric_limits<float>::lowest());
  for (Index c = 0; c < cells; ++c) {
    const float* const row = tile + c * panel_width;
    Vec largest = load(row);
    for (Index i = lanes; i < panel_width; i += lanes) largest = hn::Max(largest, load(row + i));
    maxima[c] = hn::ReduceMax(floats, largest);
  }
  for (Index c = 0; c < cells; ++c) {
    float* const row = tile + c * panel_width;
    const Vec largest = splat(maxima[c]);
    Vec sum = splat(0);
    for (Index i = 0; i < panel_width; i += lanes) {
      const Vec value = exp_bounded(load(row + i) - largest);
      store(value, row + i);
      sum += value;
    }
    sums[c] = sum_of_lanes(sum);
  }
  fill_padding(tile, cells, n_genes, 0);
}

void scale_rows(const float* tile, const float* factors, Index cells, float* out) {
  for (Index c = 0; c < cells; ++c, tile += panel_width, out += panel_width) {
    const Vec factor = splat(factors[c]);
    for (Index i = 0; i < panel_width; i += lanes) store(factor * load(tile + i), out + i);
  }
}

void add_row_sums(const float* tile, Index cells, float* sums) {
  for (Index c = 0; c < cells; ++c, tile += panel_width) {
    Vec sum = load(tile);
    for (Index i = lanes; i < panel_width; i += lanes) sum += load(tile + i);
    sums[c] += sum_of_lanes(sum);
  }
}

void subtract_scaled_rows(const float* tile, const float* factors, Index cells, float* out) {
  for (Index c = 0; c < cells; ++c, tile += panel_width, out += panel_width) {
    const Vec factor = splat(factors[c]);
    for (Index i = 0; i < panel_width; i += lanes)
      store(hn::NegMulAdd(factor, load(tile + i), load(out + i)), out + i);
  }
}

void softplus_rows(float* tile, const float* scales, Index cells, Index n_genes, float* slopes) {
  for (Index c = 0; c < cells; ++c) {
    const Vec scale = splat(scales[c]);
    for (Index i = c * panel_width; i < (c + 1) * panel_width; i += lanes) {
      const Softplus rho = softplus(load(tile + i));
      store(scale * rho.value, tile + i);
      store(rho.slope / rho.value, slopes + i);
    }
  }
  fill_padding(tile, cells, n_genes, 0);
}

void multiply_tiles(float* tile, const float* factors, Index cells) {
  for (Index i = 0; i < cells * panel_width; i += lanes) store(load(tile + i) * load(factors + i), tile + i);
}

}  // namespace
}  // namespace syncyte::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace syncyte::cpu {

HWY_EXPORT(log_one_plus_each);
HWY_EXPORT(exp_each);
HWY_EXPORT(log_each);
HWY_EXPORT(theta_row);
HWY_EXPORT(exponentiate_rows);
HWY_EXPORT(scale_rows);
HWY_EXPORT(add_row_sums);
HWY_EXPORT(subtract_scaled_rows);
HWY_EXPORT(softplus_rows);
HWY_EXPORT(multiply_tiles);

void log_one_plus_each(const float* in, float* out, Index n) {
  HWY_DYNAMIC_DISPATCH(log_one_plus_each)(in, out, n);
}

void exp_each(float* values, Index n) {
  HWY_DYNAMIC_DISPATCH(exp_each)(values, n);
}

void log_each(float* values, Index n) {
  HWY_DYNAMIC_DISPATCH(log_each)(values, n);
}

void theta_row(const float* log_theta, float* theta, float* inverse) {
  HWY_DYNAMIC_DISPATCH(theta_row)(log_theta, theta, inverse);
}

void exponentiate_rows(float* tile, Index cells, Index n_genes, float* maxima, float* sums) {
  HWY_DYNAMIC_DISPATCH(exponentiate_rows)(tile, cells, n_genes, maxima, sums);
}

void scale_rows(const float* tile, const float* factors, Index cells, float* out) {
  HWY_DYNAMIC_DISPATCH(scale_rows)(tile, factors, cells, out);
}

void add_row_sums(const float* tile, Index cells, float* sums) {
  HWY_DYNAMIC_DISPATCH(add_row_sums)(tile, cells, sums);
}

void subtract_scaled_rows(const float* tile, const float* factors, Index cells, float* out) {
  HWY_DYNAMIC_DISPATCH(subtract_scaled_rows)(tile, factors, cells, out);
}

void softplus_rows(float* tile, const float* scales, Index cells, Index n_genes, float* slopes) {
  HWY_DYNAMIC_DISPATCH(softplus_rows)(tile, scales, cells, n_genes, slopes);
}

void multiply_tiles(float* tile, const float* factors, Index cells) {
  HWY_DYNAMIC_DISPATCH(multiply_tiles)(tile, factors, cells);
}

}  // namespace syncyte::cpu
#endif
