#pragma once

#include "graph/base/crew.hpp"
#include "graph/search/tiles.hpp"

namespace syncyte {

// Points, divided by k-means. Each lies in the region of its nearest centre, and regions with close numbers
// tend to be close.
struct Regions {
  Regions(const Points& points, Index n_regions, std::uint64_t key, Crew& crew);

  Points centres() const { return {centre_values.values().data(), members.size(), width}; }
  // Other points, by the region in which each lies.
  KeyGroups sort_in(const Points& others, Crew& crew) const;

  Index width;
  SharedArray<float> centre_values;
  KeyGroups members;
};

// The centres in order of their distance from one place, in ever larger shells, each packed about that place.
class CentreShells {
 public:
  CentreShells(const Points& centres, const float* origin);

  // False once there are no more.
  bool advance();
  std::span<const NearPoint> shell() const { return slice(order_, shell_); }
  const std::int32_t* tiles() const { return tiles_.data(); }

 private:
  Points centres_;
  const float* origin_;
  std::vector<NearPoint> order_;
  Range shell_;
  std::vector<std::int32_t> tiles_;
};

}  // namespace syncyte
