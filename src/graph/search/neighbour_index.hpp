#pragma once

#include "graph/base/graph.hpp"
#include "graph/search/copies.hpp"
#include "graph/search/regions.hpp"

namespace syncyte {

// Nearest neighbours by Euclidean distance. A query scans its own region, and each other whose border is
// within some fraction of the distance to its furthest neighbour so far. At a fraction of 1 that is exact,
// and small searches are. A large one first finds the exact neighbours of a sample, and takes the fraction
// that finds 99% of them.
class NeighbourIndex {
 public:
  // The points must outlast it.
  NeighbourIndex(const Points& points, std::uint64_t key, Crew& crew);

  // Each point's `k` nearest others; there must be so many. Several nodes may each find a `part` of the rows,
  // and leave zeros in the rest.
  NeighbourLists link_points(Index k, Index part = 0, Index n_parts = 1);

  // Calls take(query, its `k` nearest points, the nearest first) on the crew's threads.
  using Take = std::function<void(Index, std::span<const NearPoint>)>;
  void search(const Points& queries, Index k, const Take& take);

  static Index bytes_for(Index n_points, Index width);

 private:
  class Group;
  struct Job;

  float choose_reach(const Job& job) const;
  void run(Job job, Index part, Index n_parts, const Take& take) const;
  void expand(std::span<const NearPoint> slots, Index self, Index turn, Index k,
              std::vector<NearPoint>& out) const;
  const float* point_in(Index slot) const { return distinct_[regions_.members.members[slot]]; }

  Crew& crew_;
  std::uint64_t key_;
  Copies copies_;
  Points distinct_;
  // A slot is a place among the regions' members. Its copies are consecutive vertices.
  Regions regions_;
  SharedArray<PointId> first_vertex_;  // by slot, and the end
  SharedArray<PointId> point_of_;      // by vertex
  std::vector<Index> first_tile_;      // by region, and the end
  SharedArray<std::int32_t> tiles_;
};

}  // namespace syncyte
