#include "core/random.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "core/permutation.hpp"

namespace syncyte {
namespace {

// The known answers that the algorithm's authors publish with Random123.
TEST(Philox, GivesThePublishedAnswers) {
  EXPECT_EQ(philox({0, 0, 0, 0}, 0), (RandomWords{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0x299f31d0a4093822),
            (RandomWords{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(Noise, LatentDrawsAreStandardNormal) {
  constexpr Index n = 200'000;
  const Noise noise(1, Purpose::training, 0);
  std::array<double, 5> moments{};
  std::array<float, 5> draws{};
  for (Index cell = 0; cell < n / 5; ++cell) {
    noise.latent(cell, draws);
    for (const float draw : draws) {
      for (int power = 1; power < 5; ++power) moments[power] += std::pow(draw, power) / n;
    }
  }
  // Five standard errors; the variances of the powers are 1, 2, 15 and 96.
  EXPECT_NEAR(moments[1], 0, 5 * std::sqrt(1.0 / n));
  EXPECT_NEAR(moments[2], 1, 5 * std::sqrt(2.0 / n));
  EXPECT_NEAR(moments[3], 0, 5 * std::sqrt(15.0 / n));
  EXPECT_NEAR(moments[4], 3, 5 * std::sqrt(96.0 / n));
}

TEST(Noise, DropoutHasItsRateAndKeepsTheMean) {
  std::vector<float> factors(100'003);
  Noise(1, Purpose::training, 0).dropout(0, 0, 0.25F, factors);
  EXPECT_THAT(factors, testing::Each(testing::AnyOf(0, testing::FloatEq(4.0F / 3))));
  EXPECT_NEAR(static_cast<double>(std::ranges::count(factors, 0)), 25'000, 5 * std::sqrt(1e5 * 0.25 * 0.75));
}

TEST(Noise, DiffersBySeedPurposeStepAndCell) {
  const std::set draws{Noise(1, Purpose::training, 0).library(0), Noise(2, Purpose::training, 0).library(0),
                       Noise(1, Purpose::validation, 0).library(0),
                       Noise(1, Purpose::training, Index{1} << 32).library(0),
                       Noise(1, Purpose::training, 0).library(Index{1} << 32)};
  EXPECT_EQ(draws.size(), 5);
}

TEST(Permutation, IsABijectionWithItsInverseAtEverySize) {
  for (Index size = 1; size < 300; ++size) {
    const Permutation shuffle(size, size);
    for (Index i = 0; i < size; ++i) {
      ASSERT_TRUE((Range{0, size}.contains(shuffle(i))));
      ASSERT_EQ(shuffle.inverse(shuffle(i)), i);
    }
  }
  const Permutation atlas(Index{5} << 32, 1);
  EXPECT_EQ(atlas.inverse(atlas(atlas.size() - 1)), atlas.size() - 1);
}

// Atlases are sorted by donor, so any run of positions must be a fair sample of the cells.
TEST(Permutation, SpreadsEveryRunEvenly) {
  constexpr Index parts = 20;
  const Range cells{0, 100'000};
  const Permutation shuffle(cells.size(), 9);
  std::vector<double> table(parts * parts);
  for (Index i = 0; i < cells.size(); ++i)
    ++table[cells.part_holding(i, parts) * parts + cells.part_holding(shuffle(i), parts)];
  double chi_squared = 0;
  for (const double count : table) chi_squared += (count - 250) * (count - 250) / 250;
  EXPECT_NEAR(chi_squared, 19 * 19, 4 * std::sqrt(2 * 19 * 19));
}

}  // namespace
}  // namespace syncyte
