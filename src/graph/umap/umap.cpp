#include "graph/umap/umap.hpp"

#include <cmath>

#include "core/random.hpp"
#include "graph/search/neighbour_index.hpp"
#include "graph/umap/epoch.hpp"

namespace syncyte {
namespace {

struct Descent {
  Index n_epochs;
  float first_rate;
  float repulsion;
};

// scanpy takes 500 epochs up to 10,000 cells, and then 200. The rate is half of its own, since larger steps
// lose the start's large-scale layout. A move crosses only one edge in an epoch here, so a large graph
// settles more slowly: both numbers grow from 250,000 points, and have doubled at a million. It also
// stays more compact than scanpy's, which a quarter more repulsion makes up for from 200,000 points.
Descent descent_for(Index n_points) {
  if (n_points <= 10'000) return {500, 0.5F, 1};
  const auto n = static_cast<double>(n_points);
  const double effort = std::clamp(std::sqrt(n / 250'000), 1.0, 2.0);
  const double repulsion = std::clamp(1 + (n - 50'000) / 600'000, 1.0, 1.25);
  return {std::lround(200 * effort), static_cast<float>(effort / 2), static_cast<float>(repulsion)};
}

}  // namespace

void optimise_layout(const Graph& graph, const UmapCurve& curve, std::uint64_t key,
                     SharedArray<PlanePoint>& layout, Crew& crew) {
  const Index n = graph.size();
  const auto [n_epochs, first_rate, repulsion] = descent_for(n);
  const Index n_repellers = std::max(n / 4, std::min<Index>(8 * n, 1 << 16));
  const Index n_drawn = round_up(n_repellers + umap_lanes * umap_repellers, 4);
  const SharedArray<float> repellers = crew.array<float>(2 * n_drawn);
  SharedArray<PlanePoint> next = crew.array<PlanePoint>(n);
  for (Index number = 0; number < n_epochs; ++number) {
    crew.for_each(n_drawn / 4, [&](Index four) {
      for (Index i = 4 * four; const std::uint64_t bits : words_at(key, four, 1, number)) {
        const PlanePoint drawn = layout[static_cast<Index>((bits * n) >> 32U)];
        repellers[i] = drawn.x;
        repellers[n_drawn + i++] = drawn.y;
      }
    });
    const UmapEpoch epoch{graph,
                          &layout[0],
                          &next[0],
                          &repellers[0],
                          &repellers[n_drawn],
                          n_repellers,
                          static_cast<float>(curve.a),
                          static_cast<float>(curve.b),
                          static_cast<float>(number),
                          first_rate * (1 - static_cast<float>(number) / static_cast<float>(n_epochs)),
                          repulsion};
    crew.aim_for(static_cast<double>(number + 1) / static_cast<double>(n_epochs));
    crew.for_ranges(n, std::clamp<Index>(n / 256 / umap_block, 1, 32) * umap_block, [&](Range own) {
      for (Index i = 0; i < own.pieces(umap_block); ++i) {
        const Range block = own.piece(i, umap_block);
        move_block(epoch, block, words_at(key, block.begin, 2, number)[0] % n_repellers);
      }
    });
    std::swap(layout, next);
  }
}

std::uint64_t graph_key(Index seed) {
  return derive_key(seed, Purpose::embedding, 1);
}

SharedArray<PlanePoint> umap(const Points& points, double min_dist, std::uint64_t key, Crew& crew) {
  const NeighbourLists lists =
      NeighbourIndex(points, key, crew).link_points(std::min(default_neighbours, points.size) - 1);
  SharedArray<PlanePoint> by_vertex = starting_layout(points.at(lists.point_of.values()), key, crew);
  optimise_layout(connect_neighbours(lists, crew), UmapCurve::fitted(min_dist), key, by_vertex, crew);
  SharedArray<PlanePoint> layout = crew.array<PlanePoint>(points.size);
  crew.for_each(points.size, [&](Index vertex) { layout[lists.point_of[vertex]] = by_vertex[vertex]; });
  return layout;
}

}  // namespace syncyte
