#pragma once

#include "commands/map/reference_cells.hpp"

namespace syncyte {

// For each query, some cells of the reference, the nearest first.
struct NearestCells {
  Index k = 0;
  SharedArray<NearPoint> all;

  std::span<NearPoint> of(Index query) const { return slice(all.values(), {query * k, (query + 1) * k}); }
};

// Takes the reference a slab at a time, so that it holds about `room` bytes. Every call is collective over
// the crew.
class ReferenceSearch {
 public:
  ReferenceSearch(const ReferenceCells& reference, Index room, Crew& crew);

  // If there are `codes`, only cells that have one are found. There must be `k` to find.
  NearestCells nearest(const Points& queries, Index k, std::span<const std::int32_t> codes = {}) const;

  // The median, over a sample of the reference, of a cell's mean distance to its `k` nearest others.
  float typical_distance(Index k) const;

 private:
  const ReferenceCells& reference_;
  Index n_slabs_;
  Crew& crew_;
};

float mean_distance(std::span<const NearPoint> neighbours);

}  // namespace syncyte
