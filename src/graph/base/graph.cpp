#include "graph/base/graph.hpp"

#include <cmath>
#include <numeric>

namespace syncyte {

// exp(-(d - the least distance above zero) * rate), at the rate that makes the weights sum to log2 of the
// neighbourhood's size. As in umap-learn, that size counts the point itself, and the rate has a limit.
void weigh_distances(std::span<const float> distances, std::span<float> weights) {
  const auto size = static_cast<double>(distances.size() + 1);
  const auto first_apart = std::ranges::upper_bound(distances, 0.0F);
  if (first_apart == distances.end()) {
    std::ranges::fill(weights, 1.0F);
    return;
  }
  const double most_rate = 1000 * size / std::accumulate(distances.begin(), distances.end(), 0.0);
  const double target = std::log2(size);
  // The logarithm of the sum is convex in the rate, so Newton's steps rise to the root.
  double rate = 0;
  for (int step = 0; step < 64; ++step) {
    double sum = 0;
    double slope = 0;
    for (std::size_t i = 0; i < distances.size(); ++i) {
      const double gap = std::max(0.0F, distances[i] - *first_apart);
      weights[i] = std::exp(static_cast<float>(-std::min(gap * rate, 60.0)));
      sum += weights[i];
      slope += weights[i] * gap;
    }
    if (sum - target < 2e-6 || slope == 0 || rate == most_rate) return;
    rate = std::min(most_rate, rate + std::log(sum / target) * sum / slope);
  }
}

Graph connect_neighbours(const NeighbourLists& lists, Crew& crew) {
  const Index n = lists.size();
  // The place of `vertex` among the neighbours of `other`, or -1.
  const auto place_of = [&](Index vertex, Index other) {
    const PointId* const row = &lists.nearest[other * lists.k];
    int place = 0;
    for (int i = 0; i < lists.k; ++i) place |= row[i] == static_cast<PointId>(vertex) ? i + 1 : 0;
    return place == 0 ? -1 : other * lists.k + place - 1;
  };

  const SharedArray<float> directed = crew.array<float>(n * lists.k);
  Graph graph{crew.filled<Index>(n + 1, lists.k)};
  crew.for_each(n, [&](Index v) {
    const Range row = lists.row(v);
    weigh_distances(slice(lists.distances.values(), row), slice(directed.values(), row));
    for (const PointId other : slice(lists.nearest.values(), row)) {
      if (place_of(v, other) < 0) add_atomically(graph.starts[other + 1], 1);
    }
  });
  const Index n_edges = sum_into_starts(graph.starts, crew);
  graph.to = crew.array<PointId>(n_edges);
  graph.weights = crew.array<float>(n_edges);

  const SharedArray<PointId> used = crew.filled(n, static_cast<PointId>(lists.k));
  crew.for_each(n, [&](Index v) {
    for (Index i = 0; i < lists.k; ++i) {
      const PointId other = lists.nearest[v * lists.k + i];
      const Index back = place_of(v, other);
      const float a = directed[v * lists.k + i];
      const float b = back < 0 ? 0 : directed[back];
      graph.to[graph.starts[v] + i] = other;
      graph.weights[graph.starts[v] + i] = std::min(1.0F, a + b - a * b);
      if (back >= 0) continue;
      const Index place = graph.starts[other] + add_atomically(used[other], 1);
      graph.to[place] = static_cast<PointId>(v);
      graph.weights[place] = a;
    }
  });
  crew.for_ranges(n, 1 << 12, [&](Range own) {
    std::vector<std::pair<PointId, float>> row;
    for (Index v = own.begin; v < own.end; ++v) {
      const Range edges = graph.edges(v);
      row.clear();
      for (Index e = edges.begin; e < edges.end; ++e) row.emplace_back(graph.to[e], graph.weights[e]);
      std::ranges::sort(row, {}, &std::pair<PointId, float>::first);
      for (Index e = edges.begin; e < edges.end; ++e)
        std::tie(graph.to[e], graph.weights[e]) = row[e - edges.begin];
    }
  });
  return graph;
}

}  // namespace syncyte
