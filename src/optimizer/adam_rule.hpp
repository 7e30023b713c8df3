#pragma once

#include <cmath>

#include "core/portable.hpp"
#include "core/range.hpp"

// Adam as scvi-tools sets it up, for one weight, on the host or on a GPU. The decay is added to the gradient,
// and every weight moves at every step.
namespace syncyte {

// False for a NaN, and for a gradient whose square would overflow Adam's second moment.
SYNCYTE_PORTABLE inline bool is_usable(float gradient) {
  return fabsf(gradient) < 1e19F;
}

// What a gradient of this length is multiplied by, as in torch.nn.utils.clip_grad_norm_. A limit of 0 is
// none.
SYNCYTE_PORTABLE inline float clipping_factor(float length, float limit) {
  return limit > 0 && length > limit ? limit / (length + 1e-6F) : 1;
}

struct AdamRule {
  // For the update with this `number`, counted from 1.
  static AdamRule at(Index number, double learning_rate, double weight_decay, double epsilon,
                     double beta2 = 0.999) {
    const double first_correction = 1 - std::pow(0.9, number);
    const double root_second_correction = std::sqrt(1 - std::pow(beta2, number));
    const auto rate = static_cast<float>(learning_rate * root_second_correction / first_correction);
    return {static_cast<float>(weight_decay), rate, static_cast<float>(epsilon * root_second_correction),
            static_cast<float>(1 - beta2), rate};
  }

  SYNCYTE_PORTABLE AdamRule for_adversary() const {
    return {weight_decay, adversary_rate, epsilon, forgetting, adversary_rate};
  }

  SYNCYTE_PORTABLE void update(float gradient, float& weight, float& first_moment,
                               float& second_moment) const {
    const float g = gradient + weight_decay * weight;
    first_moment += first_forgetting * (g - first_moment);
    second_moment += forgetting * (g * g - second_moment);
    weight -= rate * (first_moment / (sqrtf(second_moment) + epsilon));
  }

  static constexpr float first_forgetting = 0.1F;  // 1 - beta1

  float weight_decay = 0;
  // The bias corrections are folded into these two.
  float rate = 0;
  float epsilon = 0;
  float forgetting = 0.001F;  // 1 - beta2
  float adversary_rate = 0;
};

}  // namespace syncyte
