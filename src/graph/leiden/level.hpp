#pragma once

#include "graph/base/graph.hpp"

// The two steps that Leiden takes on each level of a graph that it makes ever coarser.
namespace syncyte {

// The units in a weight of 1. Volumes are integers, so that threads can add them in any order.
inline constexpr double volume_units = 1 << 20;

struct Level {
  const Graph& graph;
  std::span<const Index> volumes;  // by vertex: the weight of all the edges of the cells that it stands for
  double penalty;  // the weight that two volumes of 1 must have between them to gain by joining
  std::uint64_t key;
};

// Moves vertices to the neighbouring community that raises the modularity most. Communities are numbered
// below the number of vertices.
void move_vertices(const Level& level, std::span<PointId> community, Crew& crew);

// Builds parts within each community, from single vertices, by joining one to the neighbouring part with
// which it gains most. So every part is connected. Each is named by one of its vertices.
SharedArray<PointId> refine_communities(const Level& level, std::span<const PointId> community, Crew& crew);

}  // namespace syncyte
