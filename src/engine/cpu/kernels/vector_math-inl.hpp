// Vector types and elementary functions. Highway includes this once for each instruction set, hence the
// guard.
#if defined(SYNCYTE_VECTOR_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SYNCYTE_VECTOR_MATH_INL
#undef SYNCYTE_VECTOR_MATH_INL
#else
#define SYNCYTE_VECTOR_MATH_INL
#endif

#include <hwy/highway.h>

#include <array>
#include <numbers>

#include "engine/cpu/kernels/panel.hpp"

HWY_BEFORE_NAMESPACE();
namespace syncyte::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vec = hn::Vec<Floats>;
inline constexpr Floats floats;
inline constexpr hn::RebindToSigned<Floats> ints;
inline constexpr Index lanes = hn::MaxLanes(floats);

HWY_INLINE Vec splat(float value) {
  return hn::Set(floats, value);
}
HWY_INLINE Vec load(const float* from) {
  return hn::LoadU(floats, from);
}
HWY_INLINE void store(Vec value, float* to) {
  hn::StoreU(value, floats, to);
}
HWY_INLINE float sum_of_lanes(Vec value) {
  return hn::ReduceSum(floats, value);
}

HWY_INLINE Vec mul_add(Vec a, Vec b, Vec c) {
  return hn::MulAdd(a, b, c);
}
HWY_INLINE Vec larger(Vec a, Vec b) {
  return hn::Max(a, b);
}
HWY_INLINE Vec smaller(Vec a, Vec b) {
  return hn::Min(a, b);
}
HWY_INLINE Vec minus_abs(Vec x) {
  return hn::Or(x, splat(-0.0F));
}
HWY_INLINE Vec if_negative(Vec x, Vec yes, Vec no) {
  return hn::IfNegativeThenElse(x, yes, no);
}
HWY_INLINE Vec exp_bounded(Vec x);
HWY_INLINE Vec log_normal(Vec x);

#define SYNCYTE_ELEMENTWISE HWY_INLINE
#include "engine/likelihood_terms-inl.hpp"

// These take about half the operations of Highway's, by giving up subnormals and special values. The
// coefficients are minimax fits on the reduced ranges; relative errors stay under 4e-7.

// For x <= 88. Below -87 it gives exp(-87), which is still a normal float.
HWY_INLINE Vec exp_bounded(Vec x) {
  x = hn::Max(splat(-87), x);
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
  const Vec shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), splat(0x1.8p23F));
  const Vec n = shifted - splat(0x1.8p23F);
  // ln 2 in two parts, of which the first is short enough for n times it to be exact.
  const Vec r = hn::NegMulAdd(n, splat(-2.12194440e-4F), hn::NegMulAdd(n, splat(355.0F / 512), x));
  const Vec mantissa =
      polynomial(r, 1.0F, 0.999999702F, 0.499991447F, 0.166676402F, 0.0418983921F, 0.00829022937F);
  return hn::BitCast(floats, hn::BitCast(ints, mantissa) + hn::ShiftLeft<23>(hn::BitCast(ints, shifted)));
}

HWY_INLINE Vec exp_clamped(Vec x) {
  return exp_bounded(hn::Min(splat(88), x));
}

// For positive, normal x.
HWY_INLINE Vec log_normal(Vec x) {
  // x = 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
  const auto bits = hn::BitCast(ints, x);
  const auto n = hn::ShiftRight<23>(bits - hn::BitCast(ints, splat(std::numbers::sqrt2_v<float> / 2)));
  const Vec f = hn::BitCast(floats, bits - hn::ShiftLeft<23>(n)) - splat(1);
  const Vec f2 = f * f;
  // Even and odd terms apart, which halves the chain of dependent operations.
  const Vec even = polynomial(f2, -0.500003219F, -0.249712288F, -0.172432259F, -0.100823812F);
  const Vec odd = polynomial(f2, 0.333347142F, 0.199068829F, 0.161805078F);
  const Vec log_mantissa = hn::MulAdd(f2, hn::MulAdd(f, odd, even), f);
  return hn::MulAdd(hn::ConvertTo(floats, n), splat(std::numbers::ln2_v<float>), log_mantissa);
}

}  // namespace syncyte::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
