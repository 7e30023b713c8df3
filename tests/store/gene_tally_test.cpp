#include "statistics/gene_tally.hpp"

#include <gmock/gmock.h>

namespace syncyte {
namespace {

// Enough to overflow the packed sums several times, were they not emptied.
TEST(GeneTally, SumsExactlyAndKnowsWhenItKeptTooFew) {
  GeneTally tally(2);
  CountSums expected;
  const std::array genes{1};
  for (Index i = 0; i < 300'000; ++i) {
    const std::array counts{i < 3 ? 1000.5F : static_cast<float>(255 - i % 7)};
    tally.add({genes, counts});
    expected.add(counts[0]);
  }
  EXPECT_EQ(tally.sum(1), expected.sum);
  EXPECT_EQ(tally.squares(1), expected.squares);
  EXPECT_EQ(tally.sum(0), 0);
  CountSums above;
  EXPECT_TRUE(tally.add_above(1, 255, above));
  EXPECT_EQ(above.sum, 3 * 1000.5);
  EXPECT_FALSE(tally.add_above(1, 254, above));
}

}  // namespace
}  // namespace syncyte
