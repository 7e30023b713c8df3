#pragma once

#include <cmath>

#include "core/portable.hpp"
#include "network/model_options.hpp"

namespace syncyte {

inline constexpr float log_two_pi = 1.83787706640934548F;

// What an encoder that divides by the mean multiplies a cell's `n` counts by, given their total.
SYNCYTE_PORTABLE inline float factor_of_counts(float total, Index n) {
  return 1 / (1 + total / static_cast<float>(n));
}

struct Normal {
  float mean;
  float variance;
};

// One dimension of a cell's posterior, for the cpu and cuda engines.
struct Posterior {
  // `raw` is the output of the variance's head.
  SYNCYTE_PORTABLE Posterior(float head_mean, float raw, VarActivation activation) : mean(head_mean) {
    if (activation == VarActivation::exp) {
      slope = expf(raw);
      variance = slope + variance_floor;
    } else {
      const float small = expf(-fabsf(raw));
      slope = (raw < 0 ? small : 1) / (1 + small);
      variance = (raw < 0 ? 0 : raw) + log1pf(small) + variance_floor;
    }
  }

  SYNCYTE_PORTABLE float draw(float noise) const { return mean + sqrtf(variance) * noise; }
  // From the standard normal.
  SYNCYTE_PORTABLE float kl() const { return 0.5F * (mean * mean + variance - 1 - logf(variance)); }

  // The gradients of the two heads' outputs, given that of the draw and the weight of the KL divergence.
  SYNCYTE_PORTABLE float mean_gradient(float z_gradient, float kl_scale) const {
    return z_gradient + kl_scale * mean;
  }
  SYNCYTE_PORTABLE float raw_gradient(float z_gradient, float noise, float kl_scale) const {
    return 0.5F * slope * (z_gradient * noise / sqrtf(variance) + kl_scale * (1 - 1 / variance));
  }

  // The same three, for another prior.
  SYNCYTE_PORTABLE float kl(Normal prior) const {
    const float ratio = variance / prior.variance;
    return 0.5F * ((mean - prior.mean) * (mean - prior.mean) / prior.variance + ratio - 1 - logf(ratio));
  }
  SYNCYTE_PORTABLE float mean_gradient(float z_gradient, float kl_scale, Normal prior) const {
    return z_gradient + kl_scale * (mean - prior.mean) / prior.variance;
  }
  SYNCYTE_PORTABLE float raw_gradient(float z_gradient, float noise, float kl_scale, Normal prior) const {
    return 0.5F * slope *
           (z_gradient * noise / sqrtf(variance) + kl_scale * (1 / prior.variance - 1 / variance));
  }

  float mean;
  float variance;
  float slope;  // of the variance, by `raw`
};

}  // namespace syncyte
