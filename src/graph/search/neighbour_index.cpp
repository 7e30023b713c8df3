#include "graph/search/neighbour_index.hpp"

#include <cmath>
#include <optional>

#include "core/permutation.hpp"

namespace syncyte {
namespace {

// The scan's distances are rounded, so it keeps a few more points than are wanted, for exact distances to
// rank.
constexpr Index spare_neighbours = 2;
constexpr double wanted_recall = 0.99;
constexpr Index calibrating_queries = 1024;
// In queries times points times axes: about a second's work, at the worst.
constexpr double most_exact_work = 4e10;

// A search looks at every centre nearby, and at the points of some regions. This balances the two.
Index regions_for(Index n_points) {
  return divide_up(n_points, std::max<Index>(160, std::llround(std::sqrt(n_points) / 3)));
}

}  // namespace

struct NeighbourIndex::Job {
  Points queries;
  const KeyGroups& by_region;
  Index k;
  float reach = 1;
};

// Some queries, and the nearest slots that each has met.
class NeighbourIndex::Group {
 public:
  Group(const NeighbourIndex& index, const Job& job, std::span<const PointId> which)
      : index_(index),
        job_(job),
        which_(which),
        room_(std::min(job.k + spare_neighbours, index.distinct_.size)),
        heaps_(which.size() * room_, NearPoint{INFINITY, 0}),
        probes_(job.queries.width) {
    for (const PointId query : which)
      values_.insert(values_.end(), job.queries[query], job.queries[query] + job.queries.width);
  }

  void scan_for_all(Index region) {
    probes_.clear();
    for (PointId q = 0; q < size(); ++q) add_probe(q, region);
    scan(region);
  }

  // For queries that lie in this region. One is (its square to another centre, less that to its own) / (2 *
  // the distance between the centres) from their border.
  void search_from(Index home) {
    scan_for_all(home);
    const Points centres = index_.regions_.centres();
    Probes walkers = probes_;
    std::vector<std::vector<NearPoint>> callers;  // for each centre: a query, and that difference of squares
    for (CentreShells shells(centres, centres[home]); walkers.size() > 0 && shells.advance();) {
      const std::span<const NearPoint> shell = shells.shell();
      for (Index i = 0; i < walkers.size(); ++i)
        walkers[i].bound = walkers[i].square + 2 * reach_of(walkers[i].id) * (shell.back().distance + 1e-30F);
      callers.assign(shell.size(), {});
      scan_tiles_with(shells.tiles(), std::ssize(shell), walkers,
                      [&](Probes::Probe& walker, Index i, float square) {
                        callers[i].push_back({square - walker.square, walker.id});
                      });
      for (std::size_t i = 0; i < shell.size(); ++i) {
        if (shell[i].point == home) continue;
        probes_.clear();
        const float limit = 2 * job_.reach * shell[i].distance;
        for (const auto [gap, q] : callers[i]) {
          if (gap <= 0 || !(gap / limit * (gap / limit) >= bound(q))) add_probe(q, shell[i].point);
        }
        scan(shell[i].point);
      }
      walkers.keep_if([&](const Probes::Probe& walker) {
        return shell.back().distance / 2 - std::sqrt(walker.square) < reach_of(walker.id);
      });
    }
  }

  // With exact distances, the nearest first.
  std::span<const NearPoint> finish(Index q) {
    const std::span<NearPoint> found = heap(q);
    for (NearPoint& near : found)
      near.distance = std::sqrt(squared_distance(query(q), index_.point_in(near.point), job_.queries.width));
    std::ranges::sort(found);
    return found;
  }

  Index size() const { return std::ssize(which_); }

 private:
  const float* query(Index q) const { return &values_[q * job_.queries.width]; }
  // Of squared distances, with the largest at the top.
  std::span<NearPoint> heap(Index q) { return slice(heaps_, {q * room_, (q + 1) * room_}); }
  float bound(Index q) const { return heaps_[q * room_].distance; }
  float reach_of(Index q) const { return job_.reach * std::sqrt(bound(q)); }

  void add_probe(PointId q, Index region) {
    probes_.add(q, query(q), index_.regions_.centres()[region], bound(q));
  }

  void scan(Index region) {
    if (probes_.size() == 0) return;
    const Range slots = index_.regions_.members.range(region);
    const std::int32_t* const tiles =
        index_.tiles_.values().data() + index_.first_tile_[region] * tile_words(job_.queries.width);
    scan_tiles_with(tiles, slots.size(), probes_, [&](Probes::Probe& probe, Index i, float square) {
      NearPoint* const best = &heaps_[probe.id * room_];
      Index hole = 0;
      for (Index child = 1; child < room_; hole = child, child = 2 * hole + 1) {
        child += child + 1 < room_ && best[child + 1].distance > best[child].distance ? 1 : 0;
        if (best[child].distance <= square) break;
        best[hole] = best[child];
      }
      best[hole] = {square, static_cast<PointId>(slots.begin + i)};
      probe.bound = best[0].distance;
    });
  }

  const NeighbourIndex& index_;
  const Job& job_;
  std::span<const PointId> which_;
  Index room_;
  std::vector<float> values_;
  std::vector<NearPoint> heaps_;
  Probes probes_;
};

NeighbourIndex::NeighbourIndex(const Points& points, std::uint64_t key, Crew& crew)
    : crew_(crew),
      key_(key),
      copies_(points, crew),
      distinct_(points.at(copies_.firsts.values())),
      regions_(distinct_, regions_for(distinct_.size), key, crew),
      first_vertex_(crew.array<PointId>(distinct_.size + 1)),
      point_of_(crew.array<PointId>(points.size)),
      first_tile_{0} {
  const KeyGroups& members = regions_.members;
  crew.once([&] {
    PointId vertex = 0;
    for (Index slot = 0; slot < distinct_.size; ++slot) {
      first_vertex_[slot] = vertex;
      for (PointId point = copies_.firsts[members.members[slot]]; point >= 0; point = copies_.next[point])
        point_of_[vertex++] = point;
    }
    return first_vertex_[distinct_.size] = vertex;
  });
  for (Index region = 0; region < members.size(); ++region)
    first_tile_.push_back(first_tile_.back() + members.range(region).pieces(tile_points));
  const Index words = tile_words(points.width);
  tiles_ = crew.array<std::int32_t>(first_tile_.back() * words);
  crew.for_tasks(members.size(), [&](Index region) {
    pack_tiles(distinct_, members[region], regions_.centres()[region],
               tiles_.values().data() + first_tile_[region] * words);
  });
}

Index NeighbourIndex::bytes_for(Index n_points, Index width) {
  return n_points * (tile_words(width) * 4 / tile_points * 9 / 8 + 40);
}

// For each true neighbour of a sample, the least reach at which its region would be scanned.
float NeighbourIndex::choose_reach(const Job& job) const {
  const Index width = distinct_.width;
  if (job.queries.size <= calibrating_queries ||
      static_cast<double>(job.queries.size) * static_cast<double>(distinct_.size * width) <= most_exact_work)
    return 1;
  const Index k = std::min(job.k, distinct_.size);
  const SharedArray<float> needs = crew_.array<float>(calibrating_queries * k);
  const Permutation shuffle(job.queries.size, key_);
  const Points centres = regions_.centres();
  const auto region_at = [](const KeyGroups& groups, Index place) {
    return std::ranges::upper_bound(groups.starts.values(), place) - groups.starts.values().begin() - 1;
  };
  crew_.for_ranges(calibrating_queries, 32, [&](Range own) {
    std::vector<PointId> which;
    for (Index i = own.begin; i < own.end; ++i) which.push_back(job.by_region.members[shuffle(i)]);
    Group group(*this, job, which);
    for (Index region = 0; region < centres.size; ++region) group.scan_for_all(region);
    for (Index q = 0; q < own.size(); ++q) {
      const std::span<const NearPoint> found = group.finish(q);
      const float* const query = job.queries[which[q]];
      const float* const home = centres[region_at(job.by_region, shuffle(own.begin + q))];
      for (Index i = 0; i < k; ++i) {
        const float* const other = centres[region_at(regions_.members, found[i].point)];
        const float gap = squared_distance(query, other, width) - squared_distance(query, home, width);
        const float whole = 2 * std::sqrt(squared_distance(home, other, width)) * found.back().distance;
        needs[(own.begin + q) * k + i] = gap <= 0 ? 0 : std::min(1.0F, gap / whole);
      }
    }
  });
  const auto place = static_cast<Index>(wanted_recall * static_cast<double>(needs.size()));
  const Index thousandths = crew_.once([&] {
    std::ranges::nth_element(needs.values(), needs.values().begin() + place);
    return 1 + static_cast<Index>(1000 * needs[place]);
  });
  return static_cast<float>(thousandths) / 1000;
}

// `take` gets a place among the members of job.by_region, and slots.
void NeighbourIndex::run(Job job, Index part, Index n_parts, const Take& take) const {
  job.reach = choose_reach(job);
  const Index group_size = std::clamp<Index>((1 << 17) / job.k, 16, 1024);
  std::vector<std::pair<Index, Range>> tasks;
  for (Index region = 0; region < job.by_region.size(); ++region) {
    const Range places = job.by_region.range(region);
    for (Index i = 0, n = places.pieces(group_size); i < n; ++i)
      tasks.emplace_back(region, places.part(i, n));
  }
  crew_.aim_for(1);
  crew_.for_tasks(divide_up(std::ssize(tasks) - part, n_parts), [&](Index task) {
    const auto [region, places] = tasks[task * n_parts + part];
    Group group(*this, job, slice(job.by_region.members.values(), places));
    group.search_from(region);
    for (Index q = 0; q < group.size(); ++q) take(places.begin + q, group.finish(q));
  });
}

// From slots to vertices other than `self`. Each takes copies at the same few random offsets from its `turn`.
// So no copy becomes a hub, and the copies of one point are well connected among themselves.
void NeighbourIndex::expand(std::span<const NearPoint> slots, Index self, Index turn, Index k,
                            std::vector<NearPoint>& out) const {
  out.clear();
  for (const auto [distance, slot] : slots) {
    const Range copies{first_vertex_[slot], first_vertex_[slot + 1]};
    const Index skipped = copies.contains(self) ? 1 : 0;
    const Index start = skipped == 1 ? self - copies.begin + 1 : turn;
    const Index others = copies.size() - skipped;
    const Index wanted = std::min(others, k - std::ssize(out));
    const std::optional<Permutation> offsets =
        wanted > 1 && wanted < others ? std::optional(Permutation(others - 1, key_)) : std::nullopt;
    for (Index i = 0; i < wanted; ++i) {
      const Index offset = offsets && i > 0 ? 1 + (*offsets)(i - 1) : i;
      const Index copy = copies.size() == 1 ? 0 : (start + offset) % copies.size();
      out.push_back({distance, static_cast<PointId>(copies.begin + copy)});
    }
  }
}

NeighbourLists NeighbourIndex::link_points(Index k, Index part, Index n_parts) {
  const Index n = point_of_.size();
  NeighbourLists lists{k, crew_.array<PointId>(n), crew_.filled<PointId>(n * k, 0),
                       crew_.filled<float>(n * k, 0)};
  crew_.for_each(n, [&](Index vertex) { lists.point_of[vertex] = point_of_[vertex]; });
  run({distinct_, regions_.members, k + 1}, part, n_parts, [&](Index slot, std::span<const NearPoint> slots) {
    std::vector<NearPoint> found;
    found.reserve(k);
    for (Index vertex = first_vertex_[slot]; vertex < first_vertex_[slot + 1]; ++vertex) {
      expand(slots, vertex, vertex, k, found);
      std::ranges::transform(found, &lists.nearest[vertex * k], &NearPoint::point);
      std::ranges::transform(found, &lists.distances[vertex * k], &NearPoint::distance);
    }
  });
  return lists;
}

void NeighbourIndex::search(const Points& queries, Index k, const Take& take) {
  const KeyGroups by_region = regions_.sort_in(queries, crew_);
  run({queries, by_region, k}, 0, 1, [&](Index place, std::span<const NearPoint> slots) {
    std::vector<NearPoint> found;
    found.reserve(k);
    expand(slots, -1, 0, k, found);
    for (NearPoint& near : found) near.point = point_of_[near.point];
    take(by_region.members[place], found);
  });
}

}  // namespace syncyte
