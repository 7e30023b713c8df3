#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <compare>
#include <cstdint>
#include <span>

#include "core/range.hpp"

namespace syncyte {

// The number of a point, or of a vertex of a graph.
using PointId = std::int32_t;

// Coordinates are smaller than this, so that their squares can be summed.
inline constexpr float largest_coordinate = 1e15F;

inline bool are_coordinates(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::abs(value) < largest_coordinate; });
}

// Rows of floats, or a choice of them.
struct Points {
  const float* values = nullptr;
  Index size = 0;
  Index width = 0;
  const PointId* chosen = nullptr;

  const float* operator[](Index i) const { return values + (chosen == nullptr ? i : chosen[i]) * width; }
  // These points must not be a choice already.
  Points at(std::span<const PointId> rows) const { return {values, std::ssize(rows), width, rows.data()}; }
};

struct NearPoint {
  float distance;
  PointId point;

  friend auto operator<=>(const NearPoint&, const NearPoint&) = default;
};

struct PlanePoint {
  float x = 0;
  float y = 0;
};

inline float squared_distance(const float* a, const float* b, Index width) {
  std::array<float, 4> sums{};
  Index i = 0;
  for (; i + 4 <= width; i += 4) {
    for (Index j = 0; j < 4; ++j) sums[j] += (a[i + j] - b[i + j]) * (a[i + j] - b[i + j]);
  }
  float sum = (sums[0] + sums[2]) + (sums[1] + sums[3]);
  for (; i < width; ++i) sum += (a[i] - b[i]) * (a[i] - b[i]);
  return sum;
}

}  // namespace syncyte
