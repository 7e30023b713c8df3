#include <complex>

#include "graph/clouds.hpp"
#include "graph/umap/epoch.hpp"

namespace syncyte::test {
namespace {

using Spot = std::complex<double>;

// Down the slope of UMAP's cross-entropy, which it finds by central differences.
Spot descent(Spot own, Spot other, bool attracts, const UmapEpoch& epoch) {
  const auto loss = [&](Spot at) {
    const double likeness = 1 / (1 + epoch.a * std::pow(std::norm(at - other), epoch.b));
    return -std::log(attracts ? likeness : 1 - likeness);
  };
  const auto along = [&](Spot axis) {
    return std::clamp((loss(own - 1e-6 * axis) - loss(own + 1e-6 * axis)) / 2e-6, -4.0, 4.0);
  };
  return {along({1, 0}), along({0, 1})};
}

// Vertices lie in pairs, and every repeller is at the origin. The kernel's power is good to 2%.
TEST(Umap, AStepDescendsTheCrossEntropyOnEveryInstructionSet) {
  constexpr Index n = 38;
  Workers workers(Communicator::self(), 1);
  Crew& crew = workers.crew;
  const Graph graph{crew.array<Index>(n + 1), crew.array<PointId>(n), crew.filled<float>(n, 1)};
  std::iota(graph.starts.values().begin(), graph.starts.values().end(), 0);
  const Cloud cloud(n, 2, n, 2, 1);
  std::vector<PlanePoint> from(n);
  for (PointId v = 0; v < n; ++v) {
    graph.to[v] = v % 2 == 0 ? v + 1 : v - 1;
    from[v] = {cloud.points()[v][0], cloud.points()[v][1]};
  }
  // In this epoch, the last pair's edge does not act.
  graph.weights[n - 1] = graph.weights[n - 2] = 0.2F;
  const std::vector<float> repellers(2 * umap_lanes * umap_repellers);
  on_every_instruction_set([&] {
    std::vector<PlanePoint> to(n);
    const UmapEpoch epoch{
        graph, from.data(), to.data(), repellers.data(), repellers.data(), umap_lanes, 0.58F, 1.33F,
        2,     0.05F,       1.25F};
    move_block(epoch, {0, n}, 0);
    for (Index v = 0; v < n; ++v) {
      Spot own(from[v].x, from[v].y);
      const Spot other(from[graph.to[v]].x, from[graph.to[v]].y);
      double path = 0;
      for (const bool attracts : {true, false, true}) {
        if (v >= n - 2) break;
        const Spot move = epoch.rate * (attracts ? 1.0 : epoch.repulsion * umap_repellers) *
                          descent(own, attracts ? other : Spot(), attracts, epoch);
        own += move;
        path += std::abs(move);
      }
      EXPECT_LE(std::abs(own - Spot(to[v].x, to[v].y)), 0.02 * path) << v;
    }
  });
}

}  // namespace
}  // namespace syncyte::test
