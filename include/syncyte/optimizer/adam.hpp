#pragma once

#include <span>

#include "syncyte/core/aligned.hpp"
#include "syncyte/core/range.hpp"

namespace syncyte {

// One update by Adam, which may be applied piece by piece and from several threads.
struct AdamStep {
  // Updates the weights from `offset` on. Offset and size are multiples of panel_width.
  void apply(Index offset, std::span<const float> gradient) const;

  float* weights = nullptr;
  float* first_moments = nullptr;  // from weight number `first_owned` on
  float* second_moments = nullptr;
  Index first_owned = 0;
  float weight_decay = 0;
  // The bias corrections are folded into these two: w -= rate * p / (sqrt(q) + epsilon).
  float rate = 0;
  float epsilon = 0;
};

// Adam as scvi-tools sets it up: the decay is added to the gradient, and every weight moves at every step.
class Adam {
 public:
  // Keeps moments only for the `owned` part of `weights`, so that ranks can split the work.
  Adam(std::span<float> weights, Range owned, double weight_decay, double epsilon);

  AdamStep next_step(double learning_rate);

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
