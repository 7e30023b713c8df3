#include "graph/scores/all_pairs.hpp"

#include <array>
#include <cmath>

namespace syncyte {
namespace {

// Most runs of this many points have none that is near, which a few vector operations show.
constexpr Index run_points = 16;

bool any_below(std::span<const float, run_points> values, float bound) {
  int n_below = 0;
#pragma omp simd reduction(+ : n_below)
  for (Index i = 0; i < run_points; ++i) n_below += values[i] < bound ? 1 : 0;
  return n_below > 0;
}

}  // namespace

PointSet::PointSet(std::span<const float> values, Index width, std::span<const Index> rows)
    : size_(std::ssize(rows)), width_(width), tiles_(round_up(size_, tile_points) * width) {
  for (Index point = 0; point < size_; ++point) {
    float* const first = &tiles_[point / tile_points * width * tile_points + point % tile_points];
    for (Index axis = 0; axis < width; ++axis) first[axis * tile_points] = values[rows[point] * width + axis];
  }
}

std::span<float> PointSet::squared_distances(Index from, std::vector<float>& buffer) const {
  const Index padded = round_up(size_, tile_points);
  buffer.resize(padded + width_);
  for (Index axis = 0; axis < width_; ++axis) buffer[padded + axis] = at(from, axis);
  return squared_distances(slice(buffer, {padded, padded + width_}), buffer);
}

std::span<float> PointSet::squared_distances(std::span<const float> origin,
                                             std::vector<float>& buffer) const {
  buffer.resize(round_up(size_, tile_points) + width_);
  square_distances(tiles_, origin, buffer.data());
  return slice(buffer, {0, size_});
}

void find_nearest(std::span<const float> squares, Index self, Index k, std::vector<NearPoint>& nearest) {
  nearest.resize(2 * k + run_points);
  Index n_kept = 0;
  float bound = INFINITY;
  const auto keep_nearest = [&] {
    std::ranges::nth_element(nearest.begin(), nearest.begin() + k - 1, nearest.begin() + n_kept, {},
                             &NearPoint::distance);
    n_kept = k;
    bound = nearest[k - 1].distance;
  };
  // Cells that are close in the input tend to be alike, so starting beside `self` tightens the bound soonest.
  for (const Range points : {Range{self + 1, std::ssize(squares)}, Range{0, self}}) {
    for (Index first = points.begin; first < points.end; first += run_points) {
      const Index end = std::min(points.end, first + run_points);
      if (end - first == run_points && !any_below(squares.subspan(first).first<run_points>(), bound))
        continue;
      for (Index point = first; point < end; ++point) {
        nearest[n_kept] = {squares[point], static_cast<std::int32_t>(point)};
        n_kept += squares[point] < bound ? 1 : 0;
      }
      if (n_kept >= 2 * k) keep_nearest();
    }
  }
  keep_nearest();
  nearest.resize(k);
  std::ranges::sort(nearest, {}, &NearPoint::distance);
  for (NearPoint& near : nearest) near.distance = std::sqrt(near.distance);
}

}  // namespace syncyte
