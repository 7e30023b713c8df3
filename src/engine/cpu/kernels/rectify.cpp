#include "engine/cpu/kernels/rectify.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/rectify.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engine/cpu/kernels/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace syncyte::cpu::HWY_NAMESPACE {
namespace {

Index list_active_units(const float* values, const std::uint8_t* kept, float factor, Index n,
                        std::int32_t* units, float* outputs) {
  const hn::Rebind<std::uint8_t, Floats> bytes;
  Index size = 0;
  for (Index i = 0; i < n; i += lanes) {
    const Vec factors =
        splat(factor) * hn::ConvertTo(floats, hn::PromoteTo(ints, hn::LoadU(bytes, kept + i)));
    const Vec product = load(values + i) * factors;
    const auto active = hn::AndNot(hn::Le(product, splat(0)),
                                   hn::FirstN(floats, static_cast<std::size_t>(std::min(lanes, n - i))));
    // What is stored past the list's end must be valid units too.
    const auto numbers = hn::Min(hn::Iota(ints, i), hn::Set(ints, static_cast<std::int32_t>(n - 1)));
    hn::CompressStore(numbers, hn::RebindMask(ints, active), ints, units + size);
    size += static_cast<Index>(hn::CompressStore(product, active, floats, outputs + size));
  }
  return size;
}

}  // namespace
}  // namespace syncyte::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace syncyte::cpu {

HWY_EXPORT(list_active_units);

Index list_active_units(const float* values, const std::uint8_t* kept, float factor, Index n,
                        std::int32_t* units, float* outputs) {
  return HWY_DYNAMIC_DISPATCH(list_active_units)(values, kept, factor, n, units, outputs);
}

}  // namespace syncyte::cpu
#endif
