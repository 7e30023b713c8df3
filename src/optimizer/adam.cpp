#include "optimizer/adam.hpp"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "optimizer/adam.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/panels.hpp"

HWY_BEFORE_NAMESPACE();
namespace syncyte::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::ScalableTag<float> floats;
constexpr std::size_t lanes = hn::MaxLanes(floats);

// AdamRule::update for vectors of 512 bits. A root and a division of those take longer than the memory does,
// so the root is a 14-bit estimate and a Newton step.
[[maybe_unused]] HWY_INLINE void update_wide(const AdamRule rule, float scale,
                                             std::span<const float> gradient, float* weights, float* first,
                                             float* second) {
  const auto all = [](float value) HWY_ATTR { return hn::Set(floats, value); };
  const auto update = [&](std::size_t i, std::size_t n) HWY_ATTR {
    const auto load = [&](const float* from) HWY_ATTR { return hn::LoadN(floats, from + i, n); };
    const auto g = hn::MulAdd(all(rule.weight_decay), load(weights), all(scale) * load(gradient.data()));
    const auto m = hn::MulAdd(all(AdamRule::first_forgetting), g - load(first), load(first));
    const auto v = hn::MulAdd(all(rule.forgetting), hn::MulSub(g, g, load(second)), load(second));
    const auto inverse = hn::ApproximateReciprocalSqrt(hn::Max(v, all(std::numeric_limits<float>::min())));
    const auto rough = v * inverse;
    const auto divisor =
        hn::MulAdd(rough, hn::NegMulAdd(all(0.5F) * rough, inverse, all(1.5F)), all(rule.epsilon));
    hn::StoreN(hn::NegMulAdd(all(rule.rate), m / divisor, load(weights)), floats, weights + i, n);
    hn::StoreN(m, floats, first + i, n);
    hn::StoreN(v, floats, second + i, n);
  };
  std::size_t i = 0;
  for (; i + lanes <= gradient.size(); i += lanes) update(i, lanes);
  if (i < gradient.size()) update(i, gradient.size() - i);
}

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
  if constexpr (lanes == 16) {
    update_wide(rule, scale, gradient, weights, first, second);
  } else {
#pragma omp simd
    for (Index i = 0; i < n; ++i) rule.update(scale * g[i], weights[i], first[i], second[i]);
  }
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
