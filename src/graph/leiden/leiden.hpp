#pragma once

#include "graph/base/graph.hpp"

namespace syncyte {

struct Clustering {
  SharedArray<PointId> cluster_of;  // by vertex; the largest cluster is 0
  Index n_clusters = 0;
  double modularity = 0;  // at the resolution
};

inline constexpr Index leiden_iterations = 3;

// Leiden (Traag, Waltman and van Eck, 2019), for modularity. Every cluster is connected.
Clustering leiden(const Graph& graph, double resolution, std::uint64_t key, Crew& crew);

// The same on the graph among the vertices whose mark is 0. Those whose mark is -1 get the cluster -1.
Clustering leiden_within(const Graph& graph, std::span<const PointId> marks, double resolution,
                         std::uint64_t key, Crew& crew);

}  // namespace syncyte
