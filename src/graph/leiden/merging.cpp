#include "graph/leiden/merging.hpp"

namespace syncyte {

// Each group's edges are summed twice, first to count them, so that the result takes no more memory than it
// needs.
Graph merge_vertices(const Graph& graph, std::span<const PointId> group_of, const KeyGroups& groups,
                     Crew& crew) {
  const auto for_groups = [&](const auto& take) {
    crew.for_ranges(groups.size(), std::clamp<Index>(groups.size() / 256, 1, 1024), [&](Range own) {
      WeightSums sums;
      for (Index group = own.begin; group < own.end; ++group) {
        Index n_edges = 0;
        for (const PointId v : groups[group]) n_edges += graph.edges(v).size();
        sums.reset(std::min(n_edges, groups.size()));
        for (const PointId v : groups[group]) {
          for (Index e = graph.starts[v], end = graph.starts[v + 1]; e < end; ++e) {
            const PointId other = group_of[graph.to[e]];
            if (other >= 0 && other != group) sums.add(other, graph.weights[e]);
          }
        }
        take(group, sums.sums());
      }
    });
  };
  Graph merged{crew.array<Index>(groups.size() + 1)};
  for_groups([&](Index group, auto sums) { merged.starts[group + 1] = std::ssize(sums); });
  const Index n_edges = sum_into_starts(merged.starts, crew);
  merged.to = crew.array<PointId>(n_edges);
  merged.weights = crew.array<float>(n_edges);
  for_groups([&](Index group, auto sums) {
    for (Index e = merged.starts[group]; const WeightSums::Sum& sum : sums) {
      merged.to[e] = sum.key;
      merged.weights[e++] = static_cast<float>(sum.weight);
    }
  });
  return merged;
}

}  // namespace syncyte
