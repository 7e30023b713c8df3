#pragma once

#include "graph/base/crew.hpp"

namespace syncyte {

// Each point's nearest others. Points are renumbered as vertices, so that neighbours are close in memory.
struct NeighbourLists {
  Index k = 0;
  SharedArray<PointId> point_of;  // by vertex
  SharedArray<PointId> nearest;   // [vertices, k] of vertices, the nearest first
  SharedArray<float> distances;

  Index size() const { return point_of.size(); }
  Range row(Index vertex) const { return {vertex * k, (vertex + 1) * k}; }
};

// Undirected and weighted, with each edge stored at both its ends.
struct Graph {
  SharedArray<Index> starts;
  SharedArray<PointId> to;
  SharedArray<float> weights;

  Index size() const { return starts.size() - 1; }
  Range edges(Index vertex) const { return {starts[vertex], starts[vertex + 1]}; }
};

// UMAP's fuzzy union of the neighbourhoods, which is scanpy's `connectivities`. A vertex's edges rise.
Graph connect_neighbours(const NeighbourLists& lists, Crew& crew);

// UMAP's weights for one point's neighbours, whose distances rise.
void weigh_distances(std::span<const float> distances, std::span<float> weights);

}  // namespace syncyte
