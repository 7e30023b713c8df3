#include "training/data/background_prior.hpp"

#include <cmath>
#include <numeric>

#include "core/permutation.hpp"
#include "core/random.hpp"

namespace syncyte {
namespace {

constexpr Index background_cells = 100;
constexpr Index least_background_proteins = 5;

// How many of the sorted values go to the lower of the two means that fit them best.
Index best_cut(std::span<const double> values) {
  const Index n = std::ssize(values);
  const double total = std::reduce(values.begin(), values.end());
  std::pair<double, Index> best{-INFINITY, 0};
  double below = 0;
  for (Index cut = 1; cut < n; ++cut) {
    below += values[cut - 1];
    const double gain = below * below / static_cast<double>(cut) +
                        (total - below) * (total - below) / static_cast<double>(n - cut);
    best = std::max(best, {gain, cut});
  }
  return best.second;
}

struct Component {
  // `shares` are the values' in it.
  Component(std::span<const double> values, const std::function<double(std::size_t)>& share) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      weight += share(i);
      mean += share(i) * values[i];
    }
    mean /= weight;
    for (std::size_t i = 0; i < values.size(); ++i)
      variance += share(i) * (values[i] - mean) * (values[i] - mean) / weight;
  }

  // Up to a constant.
  double log_density(double value) const {
    return std::log(weight / std::sqrt(variance)) - (value - mean) * (value - mean) / (2 * variance);
  }

  double weight = 1e-14;
  double mean = 0;
  double variance = 1e-6;
};

// With replacement, by batch.
std::vector<std::vector<Index>> draw_background_cells(const CellColumns& columns, Index seed) {
  const std::span<const std::int32_t> codes = columns.codes[batch_column].values();
  const auto batch_of = [&](Index cell) { return codes.empty() ? 0 : codes[cell]; };
  std::vector<Index> sizes(columns.registry.categorical[batch_column].categories.size());
  for (Index cell = 0; cell < columns.registry.n_cells; ++cell) ++sizes[batch_of(cell)];
  // First as places among the batch's cells.
  std::vector<std::vector<Index>> drawn(sizes.size());
  for (Index batch = 0; batch < std::ssize(sizes); ++batch) {
    RandomStream stream(derive_key(seed, Purpose::protein_prior), batch);
    for (Index i = 0; sizes[batch] > 0 && i < background_cells; ++i)
      drawn[batch].push_back(stream.bits() % sizes[batch]);
    std::ranges::sort(drawn[batch]);
  }
  std::vector<Index> seen(sizes.size());
  std::vector<Index> next(sizes.size());
  for (Index cell = 0; cell < columns.registry.n_cells; ++cell) {
    const Index batch = batch_of(cell);
    while (next[batch] < background_cells && drawn[batch][next[batch]] == seen[batch])
      drawn[batch][next[batch]++] = cell;
    ++seen[batch];
  }
  return drawn;
}

BackgroundPrior background_of(const ProteinStore& proteins, std::span<const Index> cells) {
  if (cells.empty()) return {0, 1};
  std::vector<float> counts(proteins.n_proteins());
  std::vector<double> values;
  double n = 0;
  double means = 0;
  double variances = 0;
  for (const Index cell : cells) {
    proteins.read(cell, counts);
    values.clear();
    for (const float count : counts) {
      if (count >= 0) values.push_back(std::log1p(count));
    }
    if (std::ssize(values) < least_background_proteins) continue;
    const BackgroundPrior lower = fit_two_levels(values).lower;
    n += 1;
    means += lower.mean;
    variances += lower.scale * lower.scale;
  }
  // The scale is that of the mean over the cells, and not of a cell.
  return n == 0 ? BackgroundPrior() : BackgroundPrior{means / n, std::sqrt(variances) / n};
}

}  // namespace

TwoLevels fit_two_levels(std::span<double> values) {
  std::ranges::sort(values);
  if (values.empty() || values.front() == values.back()) return {};
  std::vector<double> is_lower(values.size());
  std::fill_n(is_lower.begin(), best_cut(values), 1);
  double former = -INFINITY;
  bool has_settled = false;
  for (int round = 0;; ++round) {
    const Component a(values, [&](std::size_t i) { return is_lower[i]; });
    const Component b(values, [&](std::size_t i) { return 1 - is_lower[i]; });
    const Component& lower = a.mean <= b.mean ? a : b;
    if (has_settled || round == 100)
      return {{lower.mean, std::sqrt(lower.variance)},
              std::max(a.mean, b.mean),
              lower.weight / (a.weight + b.weight)};
    double fit = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const double of_a = a.log_density(values[i]);
      const double of_b = b.log_density(values[i]);
      const double of_both = std::max(of_a, of_b) + std::log1p(std::exp(-std::abs(of_a - of_b)));
      is_lower[i] = std::exp(of_a - of_both);
      fit += of_both / static_cast<double>(values.size());
    }
    has_settled = std::abs(fit - std::exchange(former, fit)) < 1e-3;
  }
}

std::vector<TwoLevels> measure_levels(const CellColumns& columns, Index seed, ThreadTeam& team) {
  constexpr std::size_t wanted_cells = 1000;
  constexpr Index most_cells = 50'000;
  const Permutation order(columns.registry.n_cells, derive_key(seed, Purpose::protein_prior, 1));
  std::vector<float> counts(columns.proteins.n_proteins());
  std::vector<std::vector<double>> values(counts.size());
  for (Index i = 0; i < std::min(most_cells, order.size()); ++i) {
    columns.proteins.read(order(i), counts);
    for (std::size_t p = 0; p < counts.size(); ++p) {
      if (counts[p] >= 0 && values[p].size() < wanted_cells) values[p].push_back(std::log1p(counts[p]));
    }
  }
  std::vector<TwoLevels> levels(values.size());
  team.run([&](int thread) {
    for (std::size_t p = thread; p < values.size(); p += team.size()) levels[p] = fit_two_levels(values[p]);
  });
  return levels;
}

std::vector<BackgroundPrior> measure_background(const CellColumns& columns, Index seed, ThreadTeam& team) {
  const std::vector<std::vector<Index>> drawn = draw_background_cells(columns, seed);
  std::vector<BackgroundPrior> priors(drawn.size());
  team.run([&](int thread) {
    for (std::size_t batch = thread; batch < drawn.size(); batch += team.size())
      priors[batch] = background_of(columns.proteins, drawn[batch]);
  });
  return priors;
}

}  // namespace syncyte
