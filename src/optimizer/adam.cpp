#include "syncyte/optimizer/adam.hpp"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "adam.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace syncyte::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

void apply_adam(const AdamStep& step, Index offset, std::span<const float> gradient) {
  const hn::ScalableTag<float> d;
  float* HWY_RESTRICT weights = step.weights + offset;
  float* HWY_RESTRICT first = step.first_moments + (offset - step.first_owned);
  float* HWY_RESTRICT second = step.second_moments + (offset - step.first_owned);
  const auto decay = hn::Set(d, step.weight_decay);
  const auto rate = hn::Set(d, step.rate);
  const auto epsilon = hn::Set(d, step.epsilon);
  for (std::size_t i = 0; i < gradient.size(); i += hn::Lanes(d)) {
    const auto w = hn::LoadU(d, weights + i);
    const auto g = hn::MulAdd(decay, w, hn::LoadU(d, &gradient[i]));
    const auto old_p = hn::LoadU(d, first + i);
    const auto old_q = hn::LoadU(d, second + i);
    const auto p = hn::MulAdd(hn::Set(d, 0.1F), g - old_p, old_p);
    const auto q = hn::MulAdd(hn::Set(d, 0.001F), hn::MulSub(g, g, old_q), old_q);
    hn::StoreU(p, d, first + i);
    hn::StoreU(q, d, second + i);
    hn::StoreU(hn::NegMulAdd(rate, p / (hn::Sqrt(q) + epsilon), w), d, weights + i);
  }
}

}  // namespace
}  // namespace syncyte::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace syncyte {

HWY_EXPORT(apply_adam);

void AdamStep::apply(Index offset, std::span<const float> gradient) const {
  HWY_DYNAMIC_DISPATCH(apply_adam)(*this, offset, gradient);
}

Adam::Adam(std::span<float> weights, Range owned, double weight_decay, double epsilon)
    : weights_(weights),
      owned_(owned),
      weight_decay_(weight_decay),
      epsilon_(epsilon),
      first_moments_(owned.size()),
      second_moments_(owned.size()) {}

AdamStep Adam::next_step(double learning_rate) {
  ++steps_;
  const double first_correction = 1 - std::pow(0.9, steps_);
  const double root_second_correction = std::sqrt(1 - std::pow(0.999, steps_));
  return {.weights = weights_.data(),
          .first_moments = first_moments_.data(),
          .second_moments = second_moments_.data(),
          .first_owned = owned_.begin,
          .weight_decay = static_cast<float>(weight_decay_),
          .rate = static_cast<float>(learning_rate * root_second_correction / first_correction),
          .epsilon = static_cast<float>(epsilon_ * root_second_correction)};
}

}  // namespace syncyte
#endif
