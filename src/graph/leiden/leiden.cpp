#include "graph/leiden/leiden.hpp"

#include <cmath>
#include <numeric>

#include "graph/leiden/level.hpp"
#include "graph/leiden/merging.hpp"

namespace syncyte {
namespace {

SharedArray<PointId> own_numbers(Index n, Crew& crew) {
  SharedArray<PointId> numbers = crew.array<PointId>(n);
  crew.for_each(n, [&](Index v) { numbers[v] = static_cast<PointId>(v); });
  return numbers;
}

// Numbers labels, which are below `limit`, in the order in which they first come. Returns how many there are.
Index renumber(std::span<PointId> labels, Index limit, Crew& crew) {
  return crew.once([&] {
    std::vector<PointId> numbers(limit, -1);
    PointId n = 0;
    for (PointId& label : labels) {
      if (numbers[label] < 0) numbers[label] = n++;
      label = numbers[label];
    }
    return n;
  });
}

// One iteration, from the clusters that there are. It ends at a level where no vertex gains by joining
// another of its community. That level's vertices are the new clusters, and are connected because they were
// built by joining.
Clustering improve(const Level& first, SharedArray<PointId> community, double from, double to, Crew& crew) {
  const Index n = first.graph.size();
  Clustering result{own_numbers(n, crew)};
  Graph coarse;
  SharedArray<Index> volumes;
  for (Index depth = 0;; ++depth) {
    const Level level =
        depth == 0 ? first : Level{coarse, volumes.values(), first.penalty, first.key + depth};
    const Index size = level.graph.size();
    move_vertices(level, community.values(), crew);
    crew.aim_for(to - (to - from) * std::pow(0.5, depth + 1));
    const SharedArray<PointId> part = refine_communities(level, community.values(), crew);
    result.n_clusters = renumber(part.values(), size, crew);
    if (result.n_clusters == size) {
      // No edge of this level is within a cluster.
      double total = 0;
      double expected = 0;
      for (const Index volume : level.volumes) {
        total += static_cast<double>(volume) / volume_units;
        expected += level.penalty * static_cast<double>(volume) * static_cast<double>(volume);
      }
      const std::span<const float> between = level.graph.weights.values();
      const double lost = std::accumulate(between.begin(), between.end(), expected);
      result.modularity = first.graph.to.size() == 0 ? 0 : 1 - lost / total;
      crew.ranks().barrier();
      return result;
    }

    const KeyGroups parts(part.values(), result.n_clusters, crew);
    SharedArray<Index> part_volumes = crew.filled<Index>(parts.size(), 0);
    SharedArray<PointId> part_community = crew.array<PointId>(parts.size());
    crew.for_each(parts.size(), [&](Index p) {
      for (const PointId v : parts[p]) part_volumes[p] += level.volumes[v];
      part_community[p] = community[parts[p][0]];
    });
    renumber(part_community.values(), size, crew);
    crew.for_each(n, [&](Index v) { result.cluster_of[v] = part[result.cluster_of[v]]; });
    coarse = merge_vertices(level.graph, part.values(), parts, crew);
    volumes = std::move(part_volumes);
    community = std::move(part_community);
  }
}

void number_by_size(const Clustering& clusters, Crew& crew) {
  crew.once([&] {
    std::vector<PointId> sizes(clusters.n_clusters);
    for (const PointId cluster : clusters.cluster_of.values()) ++sizes[cluster];
    std::vector<PointId> order(sizes.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](PointId cluster) { return sizes[cluster]; });
    std::vector<PointId> ranks(sizes.size());
    for (PointId rank = 0; const PointId cluster : order) ranks[cluster] = rank++;
    for (PointId& cluster : clusters.cluster_of.values()) cluster = ranks[cluster];
    return 0;
  });
}

}  // namespace

Clustering leiden(const Graph& graph, double resolution, std::uint64_t key, Crew& crew) {
  const SharedArray<Index> volumes = crew.array<Index>(graph.size());
  crew.for_each(graph.size(), [&](Index v) {
    const std::span<const float> weights = slice(graph.weights.values(), graph.edges(v));
    volumes[v] =
        std::max<Index>(1, std::llround(volume_units * std::accumulate(weights.begin(), weights.end(), 0.0)));
  });
  const Index total =
      crew.once([&] { return std::reduce(volumes.values().begin(), volumes.values().end()); });
  const double penalty = resolution / volume_units / static_cast<double>(total);

  Clustering clusters{own_numbers(graph.size(), crew)};
  for (Index i = 0; i < leiden_iterations; ++i) {
    const auto share = [](Index done) { return static_cast<double>(done) / leiden_iterations; };
    clusters = improve({graph, volumes.values(), penalty, key + (i << 32)}, std::move(clusters.cluster_of),
                       share(i), share(i + 1), crew);
  }
  number_by_size(clusters, crew);
  return clusters;
}

Clustering leiden_within(const Graph& graph, std::span<const PointId> marks, double resolution,
                         std::uint64_t key, Crew& crew) {
  SharedArray<PointId> places = crew.array<PointId>(graph.size());
  const Index n_chosen = crew.once([&] {
    PointId n = 0;
    for (Index v = 0; v < graph.size(); ++v) places[v] = marks[v] < 0 ? -1 : n++;
    return n;
  });
  const Graph within =
      merge_vertices(graph, places.values(), KeyGroups(places.values(), n_chosen, crew), crew);
  const Clustering clusters = leiden(within, resolution, key, crew);
  crew.for_each(graph.size(), [&](Index v) {
    if (places[v] >= 0) places[v] = clusters.cluster_of[places[v]];
  });
  return {std::move(places), clusters.n_clusters, clusters.modularity};
}

}  // namespace syncyte
