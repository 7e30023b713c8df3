#include "engine/cpu/kernels/bf16_products.hpp"

// These kernels alone are also compiled for the two targets that have bf16 instructions.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (~(SYNCYTE_SIMD_TARGETS | HWY_AVX3_ZEN4 | HWY_AVX3_SPR))
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/bf16_products.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engine/cpu/kernels/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace syncyte::cpu::HWY_NAMESPACE {
namespace {

#include "engine/cpu/kernels/corners-inl.hpp"

constexpr hn::Repartition<hwy::bfloat16_t, Floats> halves;
constexpr hn::RebindToUnsigned<decltype(halves)> shorts;

struct PairTerms {
  static HWY_INLINE Vec add(Vec x, Vec y, Vec sum) {
    const auto a = hn::BitCast(halves, x);
    const auto b = hn::BitCast(halves, y);
#if HWY_NATIVE_DOT_BF16
    Vec unused = sum;
    return hn::ReorderWidenMulAccumulate(floats, a, b, sum, unused);
#else
    sum = hn::MulAdd(hn::PromoteOddTo(floats, a), hn::PromoteOddTo(floats, b), sum);
    return hn::MulAdd(hn::PromoteEvenTo(floats, a), hn::PromoteEvenTo(floats, b), sum);
#endif
  }
};

// Zeros follow the first `n`, which may be any number.
HWY_INLINE Vec load_first(const float* row, Index first, Index n) {
  if (first + lanes <= n) return load(row + first);
  return first < n ? hn::LoadN(floats, row + first, static_cast<std::size_t>(n - first)) : splat(0);
}

void pair_columns(ConstPanel in, Index rows, Index columns, Panel out) {
  for (Index r = 0; r < rows; ++r) {
    for (Index c = 0; c < columns; c += 2 * lanes) {
      const auto rounded = hn::OrderedDemote2To(halves, load_first(in.row(r), c, columns),
                                                load_first(in.row(r), c + lanes, columns));
      store(hn::BitCast(floats, rounded), out.row(r) + c / 2);
    }
  }
}

void pair_rows(ConstPanel in, Index rows, Index columns, Panel out) {
  const auto numbers = hn::Iota(shorts, 0);
  const auto interleaved = hn::IndicesFromVec(
      shorts, hn::ShiftRight<1>(numbers) + hn::OddEven(hn::Set(shorts, lanes), hn::Zero(shorts)));
  for (Index r = 0; r < rows; r += 2) {
    for (Index c = 0; c < columns; c += lanes) {
      const Vec second = r + 1 < rows ? load_first(in.row(r + 1), c, columns) : splat(0);
      const auto rounded = hn::OrderedDemote2To(halves, load_first(in.row(r), c, columns), second);
      store(hn::BitCast(floats, hn::TableLookupLanes(hn::BitCast(shorts, rounded), interleaved)),
            out.row(r / 2) + c);
    }
  }
}

void multiply_pairs(const Product& product, const Lookahead& ahead) {
  multiply_strips<PairTerms>(product, &ahead);
}

}  // namespace
}  // namespace syncyte::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace syncyte::cpu {

HWY_EXPORT(pair_columns);
HWY_EXPORT(pair_rows);
HWY_EXPORT(multiply_pairs);

void pair_columns(ConstPanel in, Index rows, Index columns, Panel out) {
  HWY_DYNAMIC_DISPATCH(pair_columns)(in, rows, columns, out);
}

void pair_rows(ConstPanel in, Index rows, Index columns, Panel out) {
  HWY_DYNAMIC_DISPATCH(pair_rows)(in, rows, columns, out);
}

void multiply_pairs(const Product& product, const Lookahead& ahead) {
  HWY_DYNAMIC_DISPATCH(multiply_pairs)(product, ahead);
}

}  // namespace syncyte::cpu
#endif
