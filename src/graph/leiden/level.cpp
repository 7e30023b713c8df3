#include "graph/leiden/level.hpp"

#include <numeric>

#include "core/random.hpp"
#include "graph/leiden/merging.hpp"

namespace syncyte {
namespace {

// A block's vertices move one after another, in a random order. Every eighth block makes a wave, whose blocks
// work at once, and see the others and the communities' volumes as the last wave left them. A small graph is
// one block, and sees its volumes change.
constexpr Index block_vertices = 1024;
constexpr Index n_waves = 8;
constexpr Index most_serial_vertices = 1 << 13;
constexpr Index most_sweeps = 32;

void shuffle_vertices(std::span<PointId> vertices, RandomStream random) {
  for (std::size_t i = 1; i < vertices.size(); ++i)
    std::swap(vertices[i], vertices[(random.bits() * (i + 1)) >> 32U]);
}

class Mover {
 public:
  Mover(const Level& level, std::span<PointId> community, Crew& crew)
      : level_(level),
        community_(community),
        totals_(crew.filled<Index>(std::ssize(community), 0)),
        chosen_(crew.array<PointId>(std::ssize(community))),
        is_waiting_(crew.filled<std::uint8_t>(std::ssize(community), 1)) {
    crew.for_each(std::ssize(community), [&](Index v) {
      chosen_[v] = community[v];
      add_atomically(totals_[community[v]], level.volumes[v]);
    });
  }

  // Returns the moves that it made, if it `is_alone`.
  Index choose(Range block, Index sweep, bool is_alone) const {
    std::vector<PointId> order;
    for (Index v = block.begin; v < block.end; ++v) {
      if (std::exchange(is_waiting_[v], 0) != 0) order.push_back(static_cast<PointId>(v));
    }
    shuffle_vertices(order, RandomStream(level_.key, block.begin, sweep + 1));
    WeightSums sums;
    Index moves = 0;
    for (const PointId v : order) {
      chosen_[v] = best_community(v, block, sums);
      if (is_alone) moves += commit({v, v + 1});
    }
    return moves;
  }

  Index commit(Range block) const {
    Index moves = 0;
    for (Index v = block.begin; v < block.end; ++v) {
      if (chosen_[v] == community_[v]) continue;
      ++moves;
      add_atomically(totals_[community_[v]], -level_.volumes[v]);
      add_atomically(totals_[chosen_[v]], level_.volumes[v]);
      community_[v] = chosen_[v];
      for (const PointId other : slice(level_.graph.to.values(), level_.graph.edges(v))) {
        if (chosen_[other] != chosen_[v])
          std::atomic_ref(is_waiting_[other]).store(1, std::memory_order_relaxed);
      }
    }
    return moves;
  }

 private:
  PointId best_community(PointId v, Range block, WeightSums& sums) const {
    const Graph& graph = level_.graph;
    const Range edges = graph.edges(v);
    const PointId own = chosen_[v];
    const std::array<const PointId*, 2> labels{community_.data(), chosen_.values().data()};
    sums.reset(edges.size());
    double inside = 0;
    for (Index e = edges.begin; e < edges.end; ++e) {
      const PointId other = graph.to[e];
      const PointId label = labels[static_cast<std::uint64_t>(other - block.begin) <
                                   static_cast<std::uint64_t>(block.size())][other];
      if (label == own) {
        inside += graph.weights[e];
      } else {
        sums.add(label, graph.weights[e]);
      }
    }
    const double penalty = level_.penalty * static_cast<double>(level_.volumes[v]);
    // A move must gain more than rounding could.
    double best_gain = inside * (1 + 1e-6) - penalty * static_cast<double>(totals_[own] - level_.volumes[v]);
    PointId best = own;
    for (const WeightSums::Sum& sum : sums.sums()) {
      if (sum.weight <= best_gain) continue;
      const double gain = sum.weight - penalty * static_cast<double>(totals_[sum.key]);
      if (gain > best_gain) std::tie(best_gain, best) = std::pair{gain, sum.key};
    }
    return best;
  }

  const Level& level_;
  std::span<PointId> community_;
  SharedArray<Index> totals_;
  SharedArray<PointId> chosen_;
  SharedArray<std::uint8_t> is_waiting_;
};

}  // namespace

void move_vertices(const Level& level, std::span<PointId> community, Crew& crew) {
  const Mover mover(level, community, crew);
  const Range all{0, std::ssize(community)};
  if (all.size() <= most_serial_vertices) {
    crew.once([&] {
      Index sweep = 0;
      while (sweep < 4 * most_sweeps && mover.choose(all, sweep, true) > 0) ++sweep;
      return sweep;
    });
    return;
  }
  for (Index sweep = 0; sweep < most_sweeps; ++sweep) {
    Index moves = 0;
    for (Index wave = 0; wave < n_waves; ++wave) {
      const Index n_blocks = divide_up(all.pieces(block_vertices) - wave, n_waves);
      const auto block = [&](Index i) { return all.piece(i * n_waves + wave, block_vertices); };
      crew.for_tasks(n_blocks, [&](Index i) { mover.choose(block(i), sweep, false); });
      crew.for_tasks(n_blocks, [&](Index i) { add_atomically(moves, mover.commit(block(i))); });
    }
    if (crew.ranks().combine(moves, Combine::sum) <= all.size() / 2000) break;
  }
}

// Communities do not meet here, so each is one worker's.
SharedArray<PointId> refine_communities(const Level& level, std::span<const PointId> community, Crew& crew) {
  const Graph& graph = level.graph;
  const Index n = graph.size();
  const KeyGroups groups(community, n, crew);
  SharedArray<PointId> part = crew.array<PointId>(n);
  const SharedArray<Index> totals = crew.array<Index>(n);
  const auto refine = [&](PointId label, WeightSums& sums) {
    const std::span<PointId> members = groups[label];
    for (const PointId v : members) std::tie(part[v], totals[v]) = std::pair{v, level.volumes[v]};
    const Range all{0, std::ssize(members)};
    for (Index i = 0; i < all.pieces(block_vertices); ++i)
      shuffle_vertices(slice(members, all.piece(i, block_vertices)),
                       RandomStream(level.key, members[i * block_vertices]));
    for (const PointId v : members) {
      if (totals[v] != level.volumes[v]) continue;
      sums.reset(graph.edges(v).size());
      for (Index e = graph.starts[v], end = graph.starts[v + 1]; e < end; ++e) {
        if (community[graph.to[e]] == label) sums.add(part[graph.to[e]], graph.weights[e]);
      }
      const double penalty = level.penalty * static_cast<double>(level.volumes[v]);
      double best_gain = 0;
      for (const WeightSums::Sum& sum : sums.sums()) {
        const double gain = sum.weight - penalty * static_cast<double>(totals[sum.key]);
        if (gain > best_gain) std::tie(best_gain, part[v]) = std::pair{gain, sum.key};
      }
      if (part[v] != v) totals[part[v]] += level.volumes[v];
    }
  };
  // A task has the communities that start among its members.
  const std::span<const PointId> starts = groups.starts.values().first(n);
  crew.for_ranges(n, block_vertices, [&](Range own) {
    WeightSums sums;
    for (Index label = std::ranges::lower_bound(starts, own.begin) - starts.begin();
         label < n && starts[label] < own.end; ++label)
      refine(static_cast<PointId>(label), sums);
  });
  return part;
}

}  // namespace syncyte
