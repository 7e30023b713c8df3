#include "graph/scores/scores.hpp"

#include <cmath>
#include <numeric>
#include <set>

#include "core/permutation.hpp"
#include "graph/scores/all_pairs.hpp"
#include "graph/scores/components.hpp"

namespace syncyte {
namespace {

constexpr Index lisi_neighbours = 90;    // with the cell itself, as in scib-metrics' benchmarks
constexpr Index linked_neighbours = 14;  // without it
constexpr Index least_scored_cells = 12;

struct CellScores {
  float batch_lisi;
  float shuffled_lisi;
  float label_lisi;
  float batch_silhouette;  // among the cells of its label
  float label_silhouette;
  std::array<PointId, linked_neighbours> linked;  // its nearest, and the last again if there are too few
};

// The runs of equal codes within `cells`.
std::vector<Range> runs_of_codes(std::span<const std::int32_t> codes, Range cells) {
  std::vector<Range> runs;
  for (Index i = cells.begin; i < cells.end; ++i) {
    if (runs.empty() || codes[i] != codes[i - 1]) runs.push_back({i, i});
    ++runs.back().end;
  }
  return runs;
}

// Weights exp(-beta d) that sum to 1, at the beta that gives them this perplexity.
void weigh_neighbours(std::span<const NearPoint> nearest, Index perplexity, std::vector<float>& weights) {
  weights.resize(nearest.size());
  const double target = std::log(static_cast<double>(perplexity));
  double low = 0;
  double high = INFINITY;
  double beta = 4 / (nearest.back().distance - nearest[0].distance + 1e-12);
  double total = 0;
  for (int round = 0; round < 50; ++round) {
    double mean = 0;
    double mean_square = 0;
    total = 0;
    for (std::size_t i = 0; i < nearest.size(); ++i) {
      const double energy = beta * (nearest[i].distance - nearest[0].distance);
      weights[i] = std::exp(static_cast<float>(-energy));
      total += weights[i];
      mean += weights[i] * energy;
      mean_square += weights[i] * energy * energy;
    }
    mean /= total;
    const double excess = std::log(total) + mean - target;
    if (std::abs(excess) < 1e-5) break;
    (excess > 0 ? low : high) = beta;
    // The entropy falls with log beta by the variance of the energies, which gives Newton's step.
    const double guess =
        beta * std::exp(std::clamp(excess / (mean_square / total - mean * mean + 1e-12), -1.0, 1.0));
    beta = guess > low && guess < high ? guess : (low + std::min(high, 3 * low)) / 2;
  }
  for (float& weight : weights) weight /= static_cast<float>(total);
}

// The effective number of categories among the neighbours. `shares` has a zero for each, before and after.
float inverse_simpson(std::span<const NearPoint> nearest, std::span<const float> weights,
                      std::span<const std::int32_t> codes, std::span<float> shares) {
  for (std::size_t i = 0; i < nearest.size(); ++i) shares[codes[nearest[i].point]] += weights[i];
  float simpson = 0;
  for (const NearPoint& near : nearest) {
    const float share = std::exchange(shares[codes[near.point]], 0);
    simpson += share * share;
  }
  return 1 / simpson;
}

// Of a cell among some groups, one of which has it. It is 0 for a cell that is alone in its group.
float silhouette_of(Index cell, std::span<const Range> groups, std::span<const float> squares) {
  float within = 0;
  float between = INFINITY;
  for (const Range group : groups) {
    const float sum = sum_of_roots(slice(squares, group));
    if (!group.contains(cell)) {
      between = std::min(between, sum / static_cast<float>(group.size()));
    } else if (group.size() > 1) {
      within = sum / static_cast<float>(group.size() - 1);
    } else {
      return 0;
    }
  }
  return groups.size() < 2 || between == within ? 0 : (between - within) / std::max(between, within);
}

double median_score(std::span<const CellScores> cells, float CellScores::* score) {
  std::vector<double> values;
  for (const CellScores& cell : cells) values.push_back(cell.*score);
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// Some cells in the order of their labels and then their batches, so that every group is a run of them.
class GroupedCells {
 public:
  GroupedCells(const ScoredCells& all, std::vector<Index> rows, std::uint64_t key)
      : points_(all.latent, all.n_latent, sort_rows(all, rows)) {
    const Permutation shuffle(points_.size(), key);
    for (Index i = 0; i < points_.size(); ++i) {
      batches_.push_back(code_at(all.batches, rows[i]));
      shuffled_.push_back(code_at(all.batches, rows[shuffle(i)]));
      labels_.push_back(code_at(all.labels, rows[i]));
    }
    of_label_ = runs_of_codes(labels_, {0, points_.size()});
    for (const Range label : of_label_) of_batch_.push_back(runs_of_codes(batches_, label));
  }

  void measure(Range own, std::span<CellScores> scores) const {
    const Index k = std::min(lisi_neighbours, points_.size());
    std::vector<float> buffer;
    std::vector<NearPoint> nearest;
    std::vector<float> weights;
    std::vector<float> shares(std::max(std::ranges::max(batches_), labels_.back()) + 1);
    std::size_t label = 0;
    for (Index cell = own.begin; cell < own.end; ++cell) {
      while (!of_label_[label].contains(cell)) ++label;
      const std::span<const float> squares = points_.squared_distances(cell, buffer);
      find_nearest(squares, cell, k - 1, nearest);
      weigh_neighbours(nearest, k / 3, weights);
      const bool has_labels = of_label_.size() > 1;
      scores[cell - own.begin] = {inverse_simpson(nearest, weights, batches_, shares),
                                  inverse_simpson(nearest, weights, shuffled_, shares),
                                  inverse_simpson(nearest, weights, labels_, shares),
                                  has_labels ? silhouette_of(cell, of_batch_[label], squares) : 0,
                                  has_labels ? silhouette_of(cell, of_label_, squares) : 0};
      for (Index i = 0; i < linked_neighbours; ++i)
        scores[cell - own.begin].linked.at(i) = nearest[std::min(i, k - 2)].point;
    }
  }

  IntegrationScores summarise(std::span<const CellScores> cells) const {
    IntegrationScores scores;
    const auto n_batches = static_cast<double>(std::set(batches_.begin(), batches_.end()).size());
    if (n_batches > 1) {
      scores.ilisi = (median_score(cells, &CellScores::batch_lisi) - 1) / (n_batches - 1);
      scores.ilisi_if_mixed = (median_score(cells, &CellScores::shuffled_lisi) - 1) / (n_batches - 1);
    }
    const auto n_labels = static_cast<double>(of_label_.size());
    if (n_labels == 1) return scores;
    scores.clisi = (n_labels - median_score(cells, &CellScores::label_lisi)) / (n_labels - 1);
    double label_sum = 0;
    for (const CellScores& cell : cells) label_sum += cell.label_silhouette;
    scores.silhouette_label = (label_sum / static_cast<double>(cells.size()) + 1) / 2;
    scores.isolated_labels = score_isolated_labels(cells);
    scores.graph_connectivity = score_connectivity(cells);

    std::vector<double> mixing;  // of each label that has several batches, and more cells than batches
    for (std::size_t label = 0; label < of_label_.size(); ++label) {
      const Index n_cells = of_label_[label].size();
      if (of_batch_[label].size() == 1 || std::ssize(of_batch_[label]) == n_cells) continue;
      double sum = 0;
      for (const CellScores& cell : slice(cells, of_label_[label]))
        sum += 1 - std::abs(cell.batch_silhouette);
      mixing.push_back(sum / static_cast<double>(n_cells));
    }
    if (!mixing.empty())
      scores.silhouette_batch =
          std::reduce(mixing.begin(), mixing.end()) / static_cast<double>(mixing.size());
    return scores;
  }

 private:
  // The mean silhouette of the labels that are in the fewest batches.
  double score_isolated_labels(std::span<const CellScores> cells) const {
    const std::size_t fewest = std::ranges::min(of_batch_, {}, &std::vector<Range>::size).size();
    double sum = 0;
    double n_isolated = 0;
    for (std::size_t label = 0; label < of_label_.size(); ++label) {
      if (of_batch_[label].size() > fewest) continue;
      ++n_isolated;
      for (const CellScores& cell : slice(cells, of_label_[label]))
        sum += cell.label_silhouette / static_cast<double>(of_label_[label].size());
    }
    return (sum / n_isolated + 1) / 2;
  }

  // The mean share of a label's cells that can all reach one another through neighbours with that label.
  double score_connectivity(std::span<const CellScores> cells) const {
    double sum = 0;
    for (const Range label : of_label_) {
      std::vector<Arc> arcs;
      for (Index cell = label.begin; cell < label.end; ++cell) {
        for (const PointId other : cells[cell].linked) {
          if (label.contains(other)) arcs.emplace_back(cell - label.begin, other - label.begin);
        }
      }
      sum += static_cast<double>(largest_strong_component(arcs, label.size())) /
             static_cast<double>(label.size());
    }
    return sum / static_cast<double>(of_label_.size());
  }

  static std::int32_t code_at(std::span<const std::int32_t> codes, Index row) {
    return codes.empty() ? 0 : codes[row];
  }

  static std::span<const Index> sort_rows(const ScoredCells& all, std::span<Index> rows) {
    std::ranges::sort(rows, {}, [&](Index row) {
      return std::tuple{code_at(all.labels, row), code_at(all.batches, row), row};
    });
    return rows;
  }

  PointSet points_;
  std::vector<std::int32_t> batches_;
  std::vector<std::int32_t> shuffled_;
  std::vector<std::int32_t> labels_;
  std::vector<Range> of_label_;
  std::vector<std::vector<Range>> of_batch_;  // within each label
};

// Of those cells that have a label, or of all if there are no labels.
IntegrationScores score_labelled(const ScoredCells& cells, std::uint64_t key, const ReportWorkers& workers) {
  std::vector<Index> rows;
  for (Index row = 0; row < std::ssize(cells.latent) / cells.n_latent; ++row) {
    if (cells.labels.empty() || cells.labels[row] >= 0) rows.push_back(row);
  }
  const Index n = std::ssize(rows);
  if (n < least_scored_cells || (cells.batches.empty() && cells.labels.empty())) return {};
  std::optional<GroupedCells> grouped;
  agree(workers.ranks, [&] { grouped.emplace(cells, std::move(rows), key); });
  return grouped.value().summarise(workers.make_rows<CellScores>(
      n, [&](Range own, std::span<CellScores> scores) { grouped.value().measure(own, scores); }));
}

}  // namespace

IntegrationScores score_integration(const ScoredCells& cells, std::uint64_t key,
                                    const ReportWorkers& workers) {
  IntegrationScores scores = score_labelled(cells, key, workers);
  if (std::ranges::count(cells.labels, -1) == 0) return scores;
  const IntegrationScores of_all =
      score_labelled({cells.latent, cells.n_latent, cells.batches, {}}, key, workers);
  scores.ilisi = of_all.ilisi;
  scores.ilisi_if_mixed = of_all.ilisi_if_mixed;
  return scores;
}

}  // namespace syncyte
