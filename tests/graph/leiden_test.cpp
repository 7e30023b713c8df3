#include "graph/leiden/leiden.hpp"

#include <set>

#include "graph/clouds.hpp"

namespace syncyte::test {
namespace {

double modularity_by_definition(const Graph& graph, const Clustering& clustering, double resolution) {
  std::vector<double> degrees(clustering.n_clusters);
  double within = 0;
  double total = 0;
  for (Index v = 0; v < graph.size(); ++v) {
    for (Index e = graph.edges(v).begin; e < graph.edges(v).end; ++e) {
      degrees[clustering.cluster_of[v]] += graph.weights[e];
      within += clustering.cluster_of[v] == clustering.cluster_of[graph.to[e]] ? graph.weights[e] : 0;
      total += graph.weights[e];
    }
  }
  for (const double degree : degrees) within -= resolution * degree * degree / total;
  return within / total;
}

// By cluster. It also checks that each is connected.
std::vector<Index> connected_sizes(const Graph& graph, const Clustering& clustering) {
  std::vector<Index> sizes(clustering.n_clusters);
  std::vector<bool> is_seen(graph.size());
  for (Index first = 0; first < graph.size(); ++first) {
    const PointId cluster = clustering.cluster_of[first];
    if (is_seen[first] || cluster < 0) continue;
    EXPECT_EQ(sizes[cluster], 0) << "a second part of cluster " << cluster;
    is_seen[first] = true;
    for (std::vector<Index> waiting{first}; !waiting.empty(); ++sizes[cluster]) {
      const Range edges = graph.edges(waiting.back());
      waiting.pop_back();
      for (const PointId other : slice(graph.to.values(), edges)) {
        if (is_seen[other] || clustering.cluster_of[other] != cluster) continue;
        is_seen[other] = true;
        waiting.push_back(other);
      }
    }
  }
  return sizes;
}

TEST(Leiden, ClustersAreConnectedAndNumberedBySize) {
  Workers workers(Communicator::self(), 2);
  for (unsigned seed = 0; seed < 10; ++seed) {
    const Cloud cloud(20 + 60 * seed, 2 + seed % 4, 1 + seed, 2, seed);
    const Graph graph = connect_neighbours(
        NeighbourIndex(cloud.points(), seed, workers.crew).link_points(1 + seed), workers.crew);
    const double resolution = std::array{1.0, 0.0, 0.3, 4.0, 200.0}[seed % 5];
    const Clustering all = leiden(graph, resolution, seed, workers.crew);
    EXPECT_NEAR(all.modularity, modularity_by_definition(graph, all, resolution), 1e-5);

    std::vector<PointId> marks(graph.size());
    for (Index v = 0; v < graph.size(); v += 3) marks[v] = -1;
    const Clustering some = leiden_within(graph, marks, resolution, seed, workers.crew);
    for (Index v = 0; v < graph.size(); ++v) EXPECT_EQ(some.cluster_of[v] < 0, marks[v] < 0);
    for (const Clustering* const clustering : {&all, &some}) {
      const std::vector<Index> sizes = connected_sizes(graph, *clustering);
      EXPECT_TRUE(std::ranges::is_sorted(sizes, std::greater()));
      EXPECT_GT(sizes.back(), 0);
    }
  }
}

TEST(Leiden, FindsGroupsThatLieApart) {
  Workers workers(Communicator::self(), 1);
  const Cloud cloud(600, 10, 12, 6, 0);
  const NeighbourLists lists = NeighbourIndex(cloud.points(), 0, workers.crew).link_points(14);
  const Clustering clustering = leiden(connect_neighbours(lists, workers.crew), 1, 0, workers.crew);
  std::set<std::pair<PointId, PointId>> pairs;
  for (Index v = 0; v < 600; ++v) pairs.emplace(lists.point_of[v] % 12, clustering.cluster_of[v]);
  EXPECT_EQ(clustering.n_clusters, 12);
  EXPECT_EQ(pairs.size(), 12);
}

TEST(Ranks, FindTheNeighboursAndClustersThatOneThreadFinds) {
  const Cloud cloud(1500, 6, 5, 1, 0);
  const auto results = [&](const Communicator& ranks, int threads) {
    Workers workers(ranks, threads);
    const NeighbourLists lists = NeighbourIndex(cloud.points(), 3, workers.crew).link_points(8);
    const Graph graph = connect_neighbours(lists, workers.crew);
    return std::tuple{copy_of(lists.point_of), copy_of(graph.to), copy_of(graph.weights),
                      copy_of(leiden(graph, 1, 3, workers.crew).cluster_of)};
  };
  EXPECT_TRUE(results(Communicator::world(), 2) == results(Communicator::self(), 1));
}

}  // namespace
}  // namespace syncyte::test
