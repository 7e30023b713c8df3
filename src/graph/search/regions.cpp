#include "graph/search/regions.hpp"

#include <cmath>
#include <numeric>

#include "core/random.hpp"

namespace syncyte {
namespace {

void find_mean(const Points& points, std::span<const PointId> which, float* mean) {
  std::vector<double> sums(points.width);
  for (const PointId i : which) {
    for (Index axis = 0; axis < points.width; ++axis) sums[axis] += points[i][axis];
  }
  for (Index axis = 0; axis < points.width; ++axis)
    mean[axis] = static_cast<float>(sums[axis] / std::ssize(which));
}

// Puts the first `n_left` on one side of the line between the two means of a sample.
void split_in_two(const Points& points, std::span<PointId> which, Index n_left, RandomStream random) {
  const Index width = points.width;
  std::vector<PointId> sample(64);
  for (PointId& point : sample) point = which[(random.bits() * which.size()) >> 32U];
  std::vector<float> left(points[sample[0]], points[sample[0]] + width);
  std::vector<float> right(points[sample[1]], points[sample[1]] + width);
  const auto side_of = [&](PointId i) {
    return squared_distance(points[i], left.data(), width) - squared_distance(points[i], right.data(), width);
  };
  for (int round = 0; round < 3; ++round) {
    std::ranges::sort(sample, {}, side_of);
    find_mean(points, std::span(sample).first(32), left.data());
    find_mean(points, std::span(sample).last(32), right.data());
  }
  std::vector<NearPoint> sides(which.size());
  std::ranges::transform(which, sides.begin(), [&](PointId i) { return NearPoint{side_of(i), i}; });
  std::vector<NearPoint> sorted = sides;
  std::ranges::nth_element(sorted, sorted.begin() + n_left);
  // In their order, so that memory is still read forwards.
  std::array<Index, 2> next{0, n_left};
  for (const NearPoint side : sides) which[next[side < sorted[n_left] ? 0 : 1]++] = side.point;
}

// Regions of equal size, by halving.
void start_regions(const Points& points, Index n_regions, std::span<PointId> region_of, std::uint64_t key,
                   Crew& crew) {
  const SharedArray<PointId> order = crew.array<PointId>(points.size);
  crew.for_each(points.size, [&](Index i) { order[i] = static_cast<PointId>(i); });
  const auto points_of = [&](Index first, Index end) {
    return slice(order.values(), {first * points.size / n_regions, end * points.size / n_regions});
  };
  for (Index parts = 1; parts < n_regions; parts *= 2) {
    crew.for_tasks(parts, [&](Index part) {
      const auto edge = [&](Index half) { return (2 * part + half) * n_regions / (2 * parts); };
      if (edge(0) == edge(1) || edge(1) == edge(2)) return;
      split_in_two(points, points_of(edge(0), edge(2)), std::ssize(points_of(edge(0), edge(1))),
                   RandomStream(key, parts + part));
    });
  }
  crew.for_tasks(n_regions, [&](Index region) {
    for (const PointId i : points_of(region, region + 1)) region_of[i] = static_cast<PointId>(region);
  });
}

// Gives points near `origin` their nearest centre: of all, or else of the few nearest to the origin.
void find_regions(const Points& points, std::span<const PointId> which, const Points& centres,
                  const float* origin, bool tries_all, std::span<PointId> region_of) {
  Probes probes(points.width);
  for (const PointId i : which) probes.add(i, points[i], origin, INFINITY);
  CentreShells shells(centres, origin);
  while (probes.size() > 0 && shells.advance()) {
    const std::span<const NearPoint> shell = shells.shell();
    scan_tiles_with(shells.tiles(), std::ssize(shell), probes,
                    [&](Probes::Probe& probe, Index i, float square) {
                      probe.bound = square;
                      region_of[probe.id] = shell[i].point;
                    });
    probes.keep_if([&](const Probes::Probe& probe) {
      return tries_all && std::sqrt(probe.square) + std::sqrt(probe.bound) > shell.back().distance;
    });
  }
}

}  // namespace

CentreShells::CentreShells(const Points& centres, const float* origin)
    : centres_(centres), origin_(origin), order_(centres.size) {
  for (PointId i = 0; i < centres.size; ++i)
    order_[i] = {std::sqrt(squared_distance(centres[i], origin, centres.width)), i};
}

bool CentreShells::advance() {
  shell_ = {shell_.end, std::min(centres_.size, std::max(tile_points, 3 * shell_.end))};
  if (shell_.empty()) return false;
  std::nth_element(order_.begin() + shell_.begin, order_.begin() + shell_.end - 1, order_.end());
  std::ranges::sort(slice(order_, shell_));
  std::vector<PointId> which(shell_.size());
  std::ranges::transform(shell(), which.begin(), &NearPoint::point);
  tiles_.resize(shell_.pieces(tile_points) * tile_words(centres_.width));
  pack_tiles(centres_, which, origin_, tiles_.data());
  return true;
}

Regions::Regions(const Points& points, Index n_regions, std::uint64_t key, Crew& crew) : width(points.width) {
  centre_values = crew.array<float>(n_regions * width);
  const SharedArray<PointId> region_of = crew.array<PointId>(points.size);
  start_regions(points, n_regions, region_of.values(), key, crew);
  members = KeyGroups(region_of.values(), n_regions, crew);
  constexpr int rounds = 4;
  for (int round = 1; round <= rounds; ++round) {
    crew.for_tasks(n_regions, [&](Index region) {
      if (!members[region].empty()) find_mean(points, members[region], &centre_values[region * width]);
    });
    crew.for_tasks(n_regions, [&](Index region) {
      find_regions(points, members[region], centres(), centres()[region], round == rounds,
                   region_of.values());
    });
    members = KeyGroups(region_of.values(), n_regions, crew);
  }
}

KeyGroups Regions::sort_in(const Points& others, Crew& crew) const {
  const SharedArray<PointId> region_of = crew.array<PointId>(others.size);
  crew.for_ranges(others.size, 1024, [&](Range own) {
    std::vector<PointId> which(own.size());
    std::iota(which.begin(), which.end(), own.begin);
    find_regions(others, which, centres(), others[own.begin], true, region_of.values());
  });
  return {region_of.values(), members.size(), crew};
}

}  // namespace syncyte
