#include "inference/latent_encoder.hpp"

#include <cmath>

namespace syncyte {
namespace {

constexpr Index n_draws = 5000;

}  // namespace

LatentSummary::LatentSummary(const ModelOptions& options, Index seed) : n_latent_(options.n_latent) {
  if (options.latent_distribution != LatentDistribution::logistic_normal) return;
  draws_.resize(n_draws * n_latent_);
  RandomStream(derive_key(seed, Purpose::embedding), 0).fill_normal(draws_);
}

void LatentSummary::apply(std::span<float> means, std::span<const float> variances, ThreadTeam& team) const {
  if (draws_.empty()) return;
  team.run([&](int thread) {
    for (Index cell = thread; cell < std::ssize(means) / n_latent_; cell += team.size()) {
      const Range row{cell * n_latent_, (cell + 1) * n_latent_};
      average_softmax(slice(means, row), slice(variances, row));
    }
  });
}

void LatentSummary::average_softmax(std::span<float> mean, std::span<const float> variance) const {
  std::vector<float> z(n_latent_);
  std::vector<double> sum(n_latent_);
  for (Index draw = 0; draw < n_draws; ++draw) {
    for (Index i = 0; i < n_latent_; ++i)
      z[i] = mean[i] + std::sqrt(variance[i]) * draws_[draw * n_latent_ + i];
    const float largest = std::ranges::max(z);
    float total = 0;
    for (float& value : z) total += value = std::exp(value - largest);
    for (Index i = 0; i < n_latent_; ++i) sum[i] += z[i] / total;
  }
  for (Index i = 0; i < n_latent_; ++i) mean[i] = static_cast<float>(sum[i] / n_draws);
}

LatentEncoder::LatentEncoder(Engine& engine, const ModelOptions& options, Index seed, ThreadTeam& team)
    : engine_(engine), team_(team), n_latent_(options.n_latent), summary_(options, seed) {}

std::span<const float> LatentEncoder::encode(CellList cells) {
  means_.resize(cells.size() * n_latent_);
  variances_.resize(means_.size());
  engine_.encode(cells, means_, variances_);
  summary_.apply(means_, variances_, team_);
  return means_;
}

}  // namespace syncyte
