#include "sampler/gene_sampler.hpp"

#include <gmock/gmock.h>

#include <numeric>

#include "core/random.hpp"
#include "network/parameter_layout.hpp"
#include "support/allocations.hpp"

namespace syncyte::test {
namespace {

// Over six orders of magnitude, and a fifth of the genes never seen.
std::vector<Index> random_activity(Index n_genes) {
  RandomStream stream(2, n_genes);
  std::vector<Index> activity(n_genes);
  for (Index& each : activity)
    each = stream.uniform() < 0.2F ? 0 : std::llround(std::pow(1e6, std::pow(stream.uniform(), 3)));
  return activity;
}

TEST(GeneSampler, GivesEachGeneAPlaceAndAddsNoMoreVarianceThanAllowed) {
  for (const Index n_genes : {1, 63, 64, 65, 1000, 30'001}) {
    const std::vector<Index> activity = random_activity(n_genes);
    const GeneSampler sampler(activity, 0.5, 0);
    std::vector<std::int32_t> sorted = sampler.places();
    std::ranges::sort(sorted);
    double variance = 0;
    for (Index gene = 0; gene < n_genes; ++gene) {
      ASSERT_EQ(sorted[gene], gene);
      variance +=
          static_cast<double>(activity[gene]) / sampler.chances()[sampler.places()[gene] / panel_width];
    }
    EXPECT_LE(variance, 1.5001 * static_cast<double>(std::reduce(activity.begin(), activity.end())));
    EXPECT_EQ(sampler.mean_chance() < 0.5, n_genes >= 1000);
  }
}

TEST(GeneSampler, EveryPanelWeighsOneOnAverage) {
  constexpr Index steps = 40'000;
  GeneSampler sampler(random_activity(5000), 0.5, 7);
  std::vector<double> sums(sampler.chances().size());
  const Index before = allocations();
  for (Index step = 0; step < steps; ++step) {
    const GeneSample sample = sampler.step(step);
    for (std::size_t panel = 0; panel < sums.size(); ++panel) sums[panel] += sample.weights[panel];
  }
  EXPECT_EQ(allocations(), before);
  for (std::size_t panel = 0; panel < sums.size(); ++panel)
    EXPECT_NEAR(sums[panel] / steps, 1, 5 * std::sqrt((1 / sampler.chances()[panel] - 1) / steps));
}

TEST(GeneSampler, NoStepIsWithoutGenes) {
  GeneSampler sampler(std::vector<Index>(200), 0.5, 0);
  EXPECT_GT(sampler.step(0).weight(0), 0);
}

}  // namespace
}  // namespace syncyte::test
