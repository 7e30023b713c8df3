#include "sampler/gene_sampler.hpp"

#include <cmath>
#include <numbers>
#include <numeric>

#include "core/panels.hpp"
#include "core/random.hpp"

namespace syncyte {
namespace {

constexpr double least_chance = 1.0 / 16;
constexpr double learning_boost = 4;  // the first layer's chances over the likelihood's

// The numbers below `n`, by a key that rises. Ties keep their order.
std::vector<Index> sorted_by(Index n, const auto& key) {
  std::vector<Index> order(n);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, key);
  return order;
}

// A panel taken with chance p adds activity / p to the variance, and for a given sum of the chances that is
// least when p goes as the square root of the activity.
std::vector<double> choose_chances(std::span<const double> activity, double added_variance) {
  const auto chance = [](double of_panel, double threshold) {
    return std::clamp(std::sqrt(of_panel / threshold), least_chance, 1.0);
  };
  const double allowed = (1 + added_variance) * std::reduce(activity.begin(), activity.end());
  double low = 1;
  double high = std::max(1.0, std::ranges::max(activity));
  for (int halving = 0; halving < 50; ++halving) {
    const double threshold = std::sqrt(low * high);
    double variance = 0;
    for (const double of_panel : activity) variance += of_panel / chance(of_panel, threshold);
    (variance > allowed ? high : low) = threshold;
  }
  std::vector<double> chances;
  for (const double of_panel : activity) chances.push_back(chance(of_panel, low));
  return chances;
}

// Systematic sampling: the panels lie end to end, each as long as its chance, and those that cover a whole
// number are taken. Any run of panels, such as a thread's, then gets its due to within one.
void draw_panels(std::span<const double> chances, double boost, double start, const auto& take) {
  double end = start;
  for (std::size_t panel = 0; panel < chances.size(); ++panel) {
    const double chance = boost * chances[panel];
    const bool is_taken = end + chance >= 1;
    if (chance < 1) end += chance - (is_taken ? 1 : 0);
    take(panel, is_taken);
  }
}

}  // namespace

GeneSampler::GeneSampler(std::span<const Index> activity, double added_variance, Index seed)
    : seed_(seed), places_(activity.size()) {
  const Range genes{0, std::ssize(activity)};
  const Index n_panels = genes.pieces(panel_width);
  const std::vector<Index> by_activity = sorted_by(genes.size(), [&](Index gene) { return -activity[gene]; });
  // Threads own runs of panels, so the golden ratio spreads the busy ones evenly. A short one must come last.
  const std::vector<Index> ranks = sorted_by(n_panels, [&](Index rank) {
    return rank + 1 == n_panels ? 1 : std::fmod(static_cast<double>(rank) * std::numbers::phi, 1);
  });
  std::vector<double> of_panels(n_panels);
  for (Index panel = 0; panel < n_panels; ++panel) {
    Index place = panel * panel_width;
    for (const Index gene : slice(by_activity, genes.piece(ranks[panel], panel_width))) {
      places_[gene] = static_cast<std::int32_t>(place++);
      of_panels[panel] += static_cast<double>(activity[gene]);
    }
  }
  chances_ = choose_chances(of_panels, added_variance);
  chances_[0] = 1;  // the busiest, so that no step is without genes
  weights_.resize(n_panels);
  learns_.resize(n_panels);
}

double GeneSampler::mean_chance() const {
  return std::reduce(chances_.begin(), chances_.end()) / static_cast<double>(chances_.size());
}

// The first layer has a draw of its own. Were it to learn from a gene only when that gene weighs 1 / p in the
// likelihood, it would learn to pass the gene's noise through.
GeneSample GeneSampler::step(Index number) {
  RandomStream stream(derive_key(seed_, Purpose::gene_sampling), number);
  draw_panels(chances_, 1, stream.uniform(), [&](std::size_t panel, bool is_taken) {
    weights_[panel] = is_taken ? static_cast<float>(1 / chances_[panel]) : 0;
  });
  draw_panels(chances_, learning_boost, stream.uniform(),
              [&](std::size_t panel, bool is_taken) { learns_[panel] = is_taken ? 1 : 0; });
  return {weights_, learns_};
}

}  // namespace syncyte
