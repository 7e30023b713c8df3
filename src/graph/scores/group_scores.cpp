#include "graph/scores/group_scores.hpp"

#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "core/random.hpp"
#include "graph/scores/all_pairs.hpp"

namespace syncyte {
namespace {

constexpr Index kmeans_starts = 4;
constexpr int most_kmeans_rounds = 100;

Points points_of(const ScoredCells& cells) {
  return {cells.latent.data(), std::ssize(cells.latent) / cells.n_latent, cells.n_latent};
}

struct PointSum {
  double n = 0;
  std::vector<double> sum;

  void add(const float* point, Index width, double scale = 1) {
    sum.resize(width);
    for (Index i = 0; i < width; ++i) sum[i] += scale * point[i];
    ++n;
  }
  double dot(const float* point) const { return std::inner_product(sum.begin(), sum.end(), point, 0.0); }
};

double length_of(const float* point, Index width) {
  return std::sqrt(std::inner_product(point, point + width, point, 1e-60));
}

// The mean cosine distance to some cells needs only the sum of their directions.
std::optional<double> bras_of_label(const Points& points, std::span<const std::int32_t> batches,
                                    std::span<const Index> cells) {
  PointSum all;
  std::map<std::int32_t, PointSum> of_batch;
  for (const Index cell : cells) {
    for (PointSum* group : {&all, &of_batch[batches[cell]]})
      group->add(points[cell], points.width, 1 / length_of(points[cell], points.width));
  }
  if (of_batch.size() == 1 || of_batch.size() == cells.size()) return std::nullopt;
  double sum = 0;
  for (const Index cell : cells) {
    const PointSum& own = of_batch[batches[cell]];
    const double length = length_of(points[cell], points.width);
    const double within = (own.n - own.dot(points[cell]) / length) / (own.n - 1);
    const double between = 1 - (all.dot(points[cell]) - own.dot(points[cell])) / length / (all.n - own.n);
    const double silhouette = (between - within) / std::max(between, within);
    sum += own.n > 1 && std::isfinite(silhouette) ? 1 - std::abs(silhouette) : 1;
  }
  return sum / all.n;
}

// Greedy k-means++: each centre is the best of a few that are drawn by their squared distance from the
// others.
std::vector<float> draw_centres(const PointSet& points, Index width, Index k, RandomStream& stream) {
  std::vector<float> centres;
  std::vector<float> nearest(points.size(), INFINITY);
  std::vector<float> buffer;
  std::vector<double> chances(points.size());
  std::iota(chances.begin(), chances.end(), 1);
  for (Index centre = 0; centre < k; ++centre) {
    std::pair<double, Index> best{INFINITY, 0};
    for (Index trial = 0; trial < (centre == 0 ? 1 : 2 + static_cast<Index>(std::log(k))); ++trial) {
      const Index point =
          std::ranges::lower_bound(chances, stream.uniform() * chances.back()) - chances.begin();
      const std::span<const float> squares = points.squared_distances(point, buffer);
      double sum = 0;
      for (Index i = 0; i < points.size(); ++i) sum += std::min(nearest[i], squares[i]);
      best = std::min(best, {sum, point});
    }
    const std::span<const float> squares = points.squared_distances(best.second, buffer);
    for (Index i = 0; i < points.size(); ++i) nearest[i] = std::min(nearest[i], squares[i]);
    std::inclusive_scan(nearest.begin(), nearest.end(), chances.begin(), std::plus{}, 0.0);
    for (Index axis = 0; axis < width; ++axis) centres.push_back(points.at(best.second, axis));
  }
  return centres;
}

// Lloyd's rounds, until hardly any cell moves.
std::vector<std::int32_t> kmeans(const PointSet& set, const Points& points, Index k, RandomStream stream) {
  std::vector<float> centres = draw_centres(set, points.width, k, stream);
  std::vector<std::int32_t> clusters(points.size, -1);
  std::vector<float> buffer;
  for (int round = 0; round < most_kmeans_rounds; ++round) {
    const std::vector<std::int32_t> before = clusters;
    std::vector<float> nearest(points.size, INFINITY);
    for (std::int32_t c = 0; c < k; ++c) {
      const std::span<const float> squares =
          set.squared_distances({&centres[c * points.width], static_cast<std::size_t>(points.width)}, buffer);
      for (Index i = 0; i < points.size; ++i) {
        clusters[i] = squares[i] < nearest[i] ? c : clusters[i];
        nearest[i] = std::min(nearest[i], squares[i]);
      }
    }
    std::vector<PointSum> sums(k);
    Index n_moved = 0;
    for (Index i = 0; i < points.size; ++i) {
      sums[clusters[i]].add(points[i], points.width);
      n_moved += clusters[i] == before[i] ? 0 : 1;
    }
    if (n_moved <= points.size / 1000) break;
    for (Index c = 0; c < k; ++c)
      std::ranges::transform(sums[c].sum, &centres[c * points.width],
                             [&](double sum) { return static_cast<float>(sum / sums[c].n); });
  }
  return clusters;
}

ClusterAgreement agreement_of(std::span<const std::int32_t> first, std::span<const std::int32_t> second) {
  // By the first's code, by the second's, and by both.
  std::array<std::map<std::pair<std::int32_t, std::int32_t>, double>, 3> sizes;
  for (std::size_t i = 0; i < first.size(); ++i) {
    ++sizes[0][{first[i], 0}];
    ++sizes[1][{0, second[i]}];
    ++sizes[2][{first[i], second[i]}];
  }
  const auto n = static_cast<double>(first.size());
  std::array<double, 3> entropy{};
  std::array<double, 3> pairs{};
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    for (const auto& [codes, size] : sizes.at(i)) {
      entropy.at(i) -= size / n * std::log(size / n);
      pairs.at(i) += size * (size - 1) / (n * (n - 1));
    }
  }
  const double by_chance = pairs[0] * pairs[1];
  const double most = (pairs[0] + pairs[1]) / 2;
  return {2 - 2 * entropy[2] / (entropy[0] + entropy[1]),
          most == by_chance ? 1 : (pairs[2] - by_chance) / (most - by_chance)};
}

}  // namespace

double variance_of_batches(const ScoredCells& cells) {
  const Points points = points_of(cells);
  PointSum all;
  std::map<std::int32_t, PointSum> of_batch;
  for (Index cell = 0; cell < points.size; ++cell) {
    for (PointSum* group : {&all, &of_batch[cells.batches[cell]]}) group->add(points[cell], points.width);
  }
  double between = 0;
  double total = 0;
  for (Index cell = 0; cell < points.size; ++cell) {
    const PointSum& own = of_batch[cells.batches[cell]];
    for (Index i = 0; i < points.width; ++i) {
      between += std::pow(own.sum[i] / own.n - all.sum[i] / all.n, 2);
      total += std::pow(points[cell][i] - all.sum[i] / all.n, 2);
    }
  }
  return total > 0 ? between / total : 0;
}

std::optional<double> bras(const ScoredCells& cells) {
  std::map<std::int32_t, std::vector<Index>> of_label;
  for (Index cell = 0; cell < std::ssize(cells.labels); ++cell) {
    if (cells.labels[cell] >= 0) of_label[cells.labels[cell]].push_back(cell);
  }
  std::vector<double> scores;
  for (const auto& [label, members] : of_label) {
    if (const auto score = bras_of_label(points_of(cells), cells.batches, members)) scores.push_back(*score);
  }
  if (scores.empty()) return std::nullopt;
  return std::accumulate(scores.begin(), scores.end(), 0.0) / static_cast<double>(scores.size());
}

std::optional<ClusterAgreement> kmeans_agreement(const ScoredCells& cells, std::uint64_t key,
                                                 ThreadTeam& team) {
  std::vector<Index> rows;
  std::vector<std::int32_t> labels;
  for (Index cell = 0; cell < std::ssize(cells.labels); ++cell) {
    if (cells.labels[cell] < 0) continue;
    rows.push_back(cell);
    labels.push_back(cells.labels[cell]);
  }
  const Index k = std::ssize(std::set(labels.begin(), labels.end()));
  if (k < 2) return std::nullopt;
  const PointSet set(cells.latent, cells.n_latent, rows);
  const std::vector<PointId> chosen(rows.begin(), rows.end());
  std::vector<ClusterAgreement> of_start(kmeans_starts);
  team.run([&](int thread) {
    for (Index start = thread; start < kmeans_starts; start += team.size())
      of_start[start] =
          agreement_of(labels, kmeans(set, points_of(cells).at(chosen), k, RandomStream(key, start)));
  });
  ClusterAgreement mean;
  for (const ClusterAgreement& each : of_start)
    mean = {mean.nmi + each.nmi / kmeans_starts, mean.ari + each.ari / kmeans_starts};
  return mean;
}

}  // namespace syncyte
