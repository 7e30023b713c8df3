#pragma once

#include <atomic>
#include <cstdint>
#include <limits>
#include <span>

#include "core/aligned.hpp"
#include "optimizer/adam_rule.hpp"

namespace syncyte {

// One update by Adam, which may be applied piece by piece and from several threads.
struct AdamStep {
  // Updates the weights from `offset` on. Offset and size are multiples of panel_width. A piece with a
  // gradient that is not usable changes nothing, and sets `refused`.
  void apply(Index offset, std::span<const float> gradient) const;

  float* weights = nullptr;
  float* first_moments = nullptr;  // from weight number `first_owned` on
  float* second_moments = nullptr;
  Index first_owned = 0;
  AdamRule rule;
  float gradient_scale = 1;
  std::atomic<bool>* refused = nullptr;
  std::span<const std::uint8_t> frozen_rows;  // as in ParameterLayout
  Index first_adversary_weight = std::numeric_limits<Index>::max();
};

// Adam's state on the host.
class Adam {
 public:
  // Keeps moments only for the `owned` part of `weights`, so that ranks can split the work.
  Adam(std::span<float> weights, Range owned, double weight_decay = 0, double epsilon = 0);

  AdamStep step(const AdamRule& rule);
  // The same, with the constructor's settings and a count of its own.
  AdamStep next_step(double learning_rate) {
    return step(AdamRule::at(++steps_, learning_rate, weight_decay_, epsilon_));
  }

  std::span<float> first_moments() { return first_moments_; }
  std::span<float> second_moments() { return second_moments_; }

 private:
  std::span<float> weights_;
  Range owned_;
  double weight_decay_;
  double epsilon_;
  Index steps_ = 0;
  AlignedVector<float> first_moments_;
  AlignedVector<float> second_moments_;
};

}  // namespace syncyte
