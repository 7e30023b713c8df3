#include "engine/cpu/kernels/rectify.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/rectify.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engine/cpu/kernels/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace syncyte::cpu::HWY_NAMESPACE {
namespace {

Index list_active_units(const float* values, Index n, std::int32_t* units, float* outputs) {
  Index size = 0;
  for (Index i = 0; i < n; i += lanes) {
    const Vec value = load(values + i);
    const auto active = hn::AndNot(hn::Le(value, splat(0)),
                                   hn::FirstN(floats, static_cast<std::size_t>(std::min(lanes, n - i))));
    // What is stored past the list's end must be valid units too.
    const auto numbers = hn::Min(hn::Iota(ints, i), hn::Set(ints, static_cast<std::int32_t>(n - 1)));
    hn::CompressStore(numbers, hn::RebindMask(ints, active), ints, units + size);
    size += static_cast<Index>(hn::CompressStore(value, active, floats, outputs + size));
  }
  return size;
}

}  // namespace
}  // namespace syncyte::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace syncyte::cpu {

HWY_EXPORT(list_active_units);

Index list_active_units(const float* values, Index n, std::int32_t* units, float* outputs) {
  return HWY_DYNAMIC_DISPATCH(list_active_units)(values, n, units, outputs);
}

}  // namespace syncyte::cpu
#endif
