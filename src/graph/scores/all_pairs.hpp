#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/aligned.hpp"
#include "graph/base/points.hpp"
#include "graph/scores/pair_sums.hpp"

// Exact neighbours among some thousands of points, by measuring every pair. The silhouettes need every pair
// anyway, and a tree gains little in the tens of dimensions that a latent may have.
namespace syncyte {

class PointSet {
 public:
  // The given rows of `values`, which is [points, width], in their order.
  PointSet(std::span<const float> values, Index width, std::span<const Index> rows);

  Index size() const { return size_; }
  float at(Index point, Index axis) const {
    return tiles_[(point / tile_points * width_ + axis) * tile_points + point % tile_points];
  }
  // From one point to each. The result lies in `buffer`.
  std::span<float> squared_distances(Index from, std::vector<float>& buffer) const;
  std::span<float> squared_distances(std::span<const float> origin, std::vector<float>& buffer) const;

 private:
  static constexpr Index tile_points = paired_points;

  Index size_;
  Index width_;
  AlignedVector<float> tiles_;  // [tiles, width, points in a tile]
};

// The `k` points nearest to `self`, nearest first, given its squared distance to each. There must be so many.
void find_nearest(std::span<const float> squares, Index self, Index k, std::vector<NearPoint>& nearest);

}  // namespace syncyte
