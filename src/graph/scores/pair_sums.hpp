#pragma once

#include <span>

#include "core/range.hpp"

// The loops over every pair of points. Every instruction set gives the same bits.
namespace syncyte {

inline constexpr Index paired_points = 64;

// The squared distances from `origin` to points that lie as [tiles, width, paired_points].
void square_distances(std::span<const float> tiles, std::span<const float> origin, float* squares);

float sum_of_roots(std::span<const float> squares);

}  // namespace syncyte
