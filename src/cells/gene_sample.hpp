#pragma once

#include <cstdint>
#include <span>

#include "core/range.hpp"

namespace syncyte {

// The genes that one step takes, by panel of a layout. Empty, it means all of them.
struct GeneSample {
  // In the likelihood and in softmax's denominator: one over the panel's chance, or 0 if it is left out.
  std::span<const float> weights;
  // Whether the first layer learns from the panel. It always reads it.
  std::span<const std::uint8_t> learns;

  bool empty() const { return weights.empty(); }
  float weight(Index panel) const { return empty() ? 1 : weights[panel]; }
  bool learns_from(Index panel) const { return empty() || learns[panel] != 0; }
};

}  // namespace syncyte
