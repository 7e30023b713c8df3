#include <cmath>
#include <set>

#include "graph/clouds.hpp"

namespace syncyte::test {
namespace {

double true_distance(const float* a, const float* b, Index width) {
  double sum = 0;
  for (Index i = 0; i < width; ++i) sum += std::pow(static_cast<double>(a[i]) - b[i], 2);
  return std::sqrt(sum);
}

// `found` must be different points, at their true distances, and no other may be nearer.
void expect_nearest(const Points& points, const float* query, std::span<const NearPoint> found,
                    Index self = -1) {
  std::vector<double> all;
  for (Index i = 0; i < points.size; ++i) {
    if (i != self) all.push_back(true_distance(query, points[i], points.width));
  }
  std::ranges::partial_sort(all, all.begin() + std::ssize(found));
  std::set<Index> seen{self};
  for (std::size_t i = 0; const auto [distance, point] : found) {
    ASSERT_TRUE(seen.insert(point).second);
    ASSERT_NEAR(distance, true_distance(query, points[point], points.width), 1e-5 * distance);
    ASSERT_NEAR(distance, all[i++], 1e-4 * distance);
  }
}

void expect_exact_lists(const Points& points, const NeighbourLists& lists) {
  for (Index vertex = 0; vertex < points.size; vertex += 23) {
    std::vector<NearPoint> found;
    for (Index e = lists.row(vertex).begin; e < lists.row(vertex).end; ++e)
      found.push_back({lists.distances[e], lists.point_of[lists.nearest[e]]});
    expect_nearest(points, points[lists.point_of[vertex]], found, lists.point_of[vertex]);
  }
}

TEST(NeighbourSearch, TilesGiveSquaredDistancesOnEveryInstructionSet) {
  on_every_instruction_set([] {
    for (const Index width : {1, 2, 7, 30, 201}) {
      const Cloud cloud(75, width, 3, 2, width);
      const Points points = cloud.points();
      std::vector<PointId> which(70);
      std::iota(which.begin(), which.end(), 0);
      AlignedVector<std::int32_t> tiles(divide_up(70, tile_points) * tile_words(width));
      pack_tiles(points, which, points[0], tiles.data());
      Probes probes(width);
      for (PointId id = 70; id < 75; ++id) probes.add(id, points[id], points[0], INFINITY);
      Index n_met = 0;
      scan_tiles_with(tiles.data(), 70, probes, [&](Probes::Probe& probe, Index point, float square) {
        const double lengths = true_distance(points[point], points[0], width) + std::sqrt(probe.square);
        EXPECT_NEAR(square, std::pow(true_distance(points[point], points[probe.id], width), 2),
                    2e-4 * lengths * lengths);
        ++n_met;
      });
      EXPECT_EQ(n_met, 5 * 70);
    }
  });
}

TEST(NeighbourSearch, SmallSearchesAreExact) {
  Workers workers(Communicator::self(), 2);
  for (unsigned seed = 0; seed < 8; ++seed) {
    std::mt19937 bits(seed);
    const Index size = 2 + static_cast<Index>(bits() % 700);
    const Index width = std::array{1, 3, 10, 31}[seed % 4];
    const Index k = 1 + static_cast<Index>(bits() % std::min<Index>(size - 1, 40));
    Cloud cloud(size + 9, width, 1 + seed, 3, seed);
    // Neither the unit nor the origin matters.
    const float unit = std::array{1.0F, 1e-6F, 1e9F}[seed % 3];
    for (float& value : cloud.values) value = (value + 100) * unit;
    const Points points{cloud.values.data(), size, width};
    const Points queries{cloud.points()[size], 9, width};
    NeighbourIndex index(points, seed, workers.crew);
    expect_exact_lists(points, index.link_points(k));
    std::vector<std::vector<NearPoint>> found(9);
    index.search(queries, k, [&](Index q, std::span<const NearPoint> near) {
      found[q].assign(near.begin(), near.end());
    });
    for (Index q = 0; q < 9; ++q) {
      EXPECT_EQ(std::ssize(found[q]), k);
      expect_nearest(points, queries[q], found[q]);
    }
  }
}

TEST(NeighbourSearch, NoCopyOfAPointBecomesAHub) {
  Workers workers(Communicator::self(), 1);
  Cloud cloud(900, 5, 2, 2, 0);
  std::fill_n(cloud.values.begin(), 700 * 5, 0.25F);
  const NeighbourLists lists = NeighbourIndex(cloud.points(), 1, workers.crew).link_points(14);
  expect_exact_lists(cloud.points(), lists);
  const Graph graph = connect_neighbours(lists, workers.crew);
  for (Index vertex = 0; vertex < 900; ++vertex) EXPECT_LT(graph.edges(vertex).size(), 60);
}

}  // namespace
}  // namespace syncyte::test
