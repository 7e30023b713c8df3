#include "engine/cpu/kernels/panel_norm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/panel_norm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engine/cpu/kernels/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace syncyte::cpu::HWY_NAMESPACE {
namespace {

// So many vectors of a row are taken together, so that their sums do not wait for one another.
constexpr Index strip = 4;
static_assert(panel_width % (strip * lanes) == 0);
using Strip = std::array<Vec, strip>;

HWY_INLINE Strip zero_strip() {
  return {splat(0), splat(0), splat(0), splat(0)};
}

void measure_columns(const float* tile, Index cells, float* means, float* variances) {
  const Vec weight = splat(1 / static_cast<float>(cells));
  for (Index first = 0; first < panel_width; first += strip * lanes) {
    Strip mean = zero_strip();
    for (Index c = 0; c < cells; ++c) {
      for (Index v = 0; v < strip; ++v) mean[v] += load(tile + c * panel_width + first + v * lanes);
    }
    for (Index v = 0; v < strip; ++v) mean[v] *= weight;
    Strip squares = zero_strip();
    for (Index c = 0; c < cells; ++c) {
      for (Index v = 0; v < strip; ++v) {
        const Vec offset = load(tile + c * panel_width + first + v * lanes) - mean[v];
        squares[v] = hn::MulAdd(offset, offset, squares[v]);
      }
    }
    for (Index v = 0; v < strip; ++v) {
      store(mean[v], means + first + v * lanes);
      store(squares[v] * weight, variances + first + v * lanes);
    }
  }
}

void rescale_columns(const float* tile, Index cells, const float* means, const float* factors,
                     const float* shifts, float* out) {
  for (Index i = 0; i < panel_width; i += lanes) {
    const Vec mean = load(means + i);
    const Vec factor = load(factors + i);
    const Vec shift = load(shifts + i);
    for (Index at = i; at < cells * panel_width; at += panel_width)
      store(hn::MulAdd(load(tile + at) - mean, factor, shift), out + at);
  }
}

void sum_column_gradients(const float* gradient, const float* tile, Index cells, const float* means,
                          float* sums, float* products) {
  for (Index first = 0; first < panel_width; first += strip * lanes) {
    Strip sum = zero_strip();
    Strip product = zero_strip();
    for (Index c = 0; c < cells; ++c) {
      for (Index v = 0; v < strip; ++v) {
        const Index i = first + v * lanes;
        const Vec g = load(gradient + c * panel_width + i);
        sum[v] += g;
        product[v] = hn::MulAdd(g, load(tile + c * panel_width + i) - load(means + i), product[v]);
      }
    }
    for (Index v = 0; v < strip; ++v) {
      store(sum[v], sums + first + v * lanes);
      store(product[v], products + first + v * lanes);
    }
  }
}

void pull_back_columns(float* gradient, const float* tile, Index cells, const float* means,
                       const float* factors, const float* offsets, const float* slopes) {
  for (Index i = 0; i < panel_width; i += lanes) {
    const Vec mean = load(means + i);
    const Vec factor = load(factors + i);
    const Vec offset = load(offsets + i);
    const Vec slope = load(slopes + i);
    for (Index at = i; at < cells * panel_width; at += panel_width)
      store(factor * hn::NegMulAdd(load(tile + at) - mean, slope, load(gradient + at) - offset),
            gradient + at);
  }
}

}  // namespace
}  // namespace syncyte::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace syncyte::cpu {

HWY_EXPORT(measure_columns);
HWY_EXPORT(rescale_columns);
HWY_EXPORT(sum_column_gradients);
HWY_EXPORT(pull_back_columns);

void measure_columns(const float* tile, Index cells, float* means, float* variances) {
  HWY_DYNAMIC_DISPATCH(measure_columns)(tile, cells, means, variances);
}

void rescale_columns(const float* tile, Index cells, const float* means, const float* factors,
                     const float* shifts, float* out) {
  HWY_DYNAMIC_DISPATCH(rescale_columns)(tile, cells, means, factors, shifts, out);
}

void sum_column_gradients(const float* gradient, const float* tile, Index cells, const float* means,
                          float* sums, float* products) {
  HWY_DYNAMIC_DISPATCH(sum_column_gradients)(gradient, tile, cells, means, sums, products);
}

void pull_back_columns(float* gradient, const float* tile, Index cells, const float* means,
                       const float* factors, const float* offsets, const float* slopes) {
  HWY_DYNAMIC_DISPATCH(pull_back_columns)(gradient, tile, cells, means, factors, offsets, slopes);
}

}  // namespace syncyte::cpu
#endif
