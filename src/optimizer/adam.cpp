#include "optimizer/adam.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "optimizer/adam.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/panels.hpp"

HWY_BEFORE_NAMESPACE();
namespace syncyte::HWY_NAMESPACE {
namespace {

// Plain loops, which the compiler vectorises for each instruction set.
HWY_FLATTEN bool apply_adam(const AdamStep& step, Index offset, std::span<const float> gradient) {
  const Index n = std::ssize(gradient);
  const float* HWY_RESTRICT g = gradient.data();
  int unusable = 0;
#pragma omp simd reduction(| : unusable)
  for (Index i = 0; i < n; ++i) unusable |= static_cast<int>(!is_usable(g[i]));
  if (unusable != 0) return false;

  float* HWY_RESTRICT weights = step.weights + offset;
  float* HWY_RESTRICT first = step.first_moments + (offset - step.first_owned);
  float* HWY_RESTRICT second = step.second_moments + (offset - step.first_owned);
  const AdamRule rule = offset < step.first_adversary_weight ? step.rule : step.rule.for_adversary();
  const float scale = step.gradient_scale;
#pragma omp simd
  for (Index i = 0; i < n; ++i) rule.update(scale * g[i], weights[i], first[i], second[i]);
  return true;
}

}  // namespace
}  // namespace syncyte::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace syncyte {

HWY_EXPORT(apply_adam);

void AdamStep::apply(Index offset, std::span<const float> gradient) const {
  if (const Index before = first_adversary_weight - offset; before > 0 && before < std::ssize(gradient)) {
    apply(offset, gradient.first(before));
    return apply(first_adversary_weight, gradient.subspan(before));
  }
  const auto update = [&](Index first, Index size) {
    if (!HWY_DYNAMIC_DISPATCH(apply_adam)(*this, offset + first, gradient.subspan(first, size)) &&
        refused != nullptr)
      refused->store(true);
  };
  if (frozen_rows.empty()) return update(0, std::ssize(gradient));
  const auto rows = frozen_rows.subspan(offset / panel_width, gradient.size() / panel_width);
  for (auto first = std::ranges::find(rows, 0); first != rows.end();) {
    const auto last = std::find_if(first, rows.end(), [](std::uint8_t frozen) { return frozen != 0; });
    update((first - rows.begin()) * panel_width, (last - first) * panel_width);
    first = std::find(last, rows.end(), 0);
  }
}

Adam::Adam(std::span<float> weights, Range owned, double weight_decay, double epsilon)
    : weights_(weights),
      owned_(owned),
      weight_decay_(weight_decay),
      epsilon_(epsilon),
      first_moments_(owned.size()),
      second_moments_(owned.size()) {}

AdamStep Adam::step(const AdamRule& rule) {
  return {weights_.data(), first_moments_.data(), second_moments_.data(), owned_.begin, rule};
}

}  // namespace syncyte
#endif
