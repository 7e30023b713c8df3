#pragma once

#include "graph/base/graph.hpp"
#include "graph/umap/curve.hpp"

// UMAP (McInnes, Healy and Melville, 2018).
namespace syncyte {

// Where the points start, which decides the large-scale layout. The centres of k-means are placed so that
// their distances in the plane are as near as can be to their true ones, and each point goes among its
// nearest centres.
SharedArray<PlanePoint> starting_layout(const Points& points, std::uint64_t key, Crew& crew);

// `layout` has a place for each vertex.
void optimise_layout(const Graph& graph, const UmapCurve& curve, std::uint64_t key,
                     SharedArray<PlanePoint>& layout, Crew& crew);

inline constexpr Index default_neighbours = 15;  // as scanpy counts them: with the cell itself
inline constexpr double default_min_dist = 0.5;

// The key of all three steps, for a user's seed.
std::uint64_t graph_key(Index seed);

// All of it, from the points and in their order, with the default neighbours.
SharedArray<PlanePoint> umap(const Points& points, double min_dist, std::uint64_t key, Crew& crew);

}  // namespace syncyte
