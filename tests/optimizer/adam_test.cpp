#include "optimizer/adam.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "core/random.hpp"
#include "optimizer/plateau.hpp"

namespace syncyte {
namespace {

TEST(Adam, FollowsItsDefinitionOnItsOwnSliceOnly) {
  const Range owned{64, 192};
  AlignedVector<float> weights(256);
  RandomStream stream(1, 0);
  stream.fill_normal(weights);
  std::vector<double> w(weights.begin(), weights.end());
  std::vector<double> p(w.size());
  std::vector<double> q(w.size());
  Adam adam(weights, owned, 0.05, 0.01);
  for (int t = 1; t <= 50; ++t) {
    AlignedVector<float> gradient(weights.size());
    stream.fill_normal(std::span(gradient).first(128));
    adam.next_step(0.003).apply(owned.begin, slice(gradient, owned));
    for (Index i = owned.begin; i < owned.end; ++i) {
      const double g = gradient[i] + 0.05 * w[i];
      p[i] = 0.9 * p[i] + 0.1 * g;
      q[i] = 0.999 * q[i] + 0.001 * g * g;
      w[i] -= 0.003 * (p[i] / (1 - std::pow(0.9, t))) / (std::sqrt(q[i] / (1 - std::pow(0.999, t))) + 0.01);
    }
  }
  for (std::size_t i = 0; i < w.size(); ++i) EXPECT_NEAR(weights[i], w[i], 3e-6) << i;
}

TEST(Adam, KeepsAGradientThatIsNotFiniteFromTheWeights) {
  for (const float bad : {NAN, INFINITY, -1e20F}) {
    AlignedVector<float> weights(64, 1);
    AlignedVector<float> gradient(64, 1);
    gradient[37] = bad;
    std::atomic<bool> refused = false;
    Adam adam(weights, {0, 64}, 1e-6, 0.01);
    AdamStep step = adam.next_step(1e-3);
    step.refused = &refused;
    step.apply(0, gradient);
    EXPECT_TRUE(refused);
    EXPECT_THAT(weights, testing::Each(1));
    EXPECT_THAT(adam.second_moments(), testing::Each(0));
  }
}

TEST(Plateau, CountsEpochsSinceAFallOfMoreThanTheDelta) {
  Plateau plateau;
  EXPECT_TRUE(plateau.record(10, 1));
  EXPECT_FALSE(plateau.record(9.5, 1));
  EXPECT_FALSE(plateau.record(NAN, 1));
  EXPECT_EQ(plateau.length, 2);
  EXPECT_TRUE(plateau.record(8.9, 1));
  EXPECT_EQ(plateau.length, 0);
}

}  // namespace
}  // namespace syncyte
