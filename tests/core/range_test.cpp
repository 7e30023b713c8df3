#include "core/range.hpp"

#include <gtest/gtest.h>

namespace syncyte {
namespace {

TEST(Range, PartsTileItEvenlyAndAreFoundAgain) {
  for (Index size = 0; size < 40; ++size) {
    for (Index n = 1; n < 12; ++n) {
      const Range whole{7, 7 + size};
      Index next = whole.begin;
      for (Index i = 0; i < n; ++i) {
        const Range part = whole.part(i, n);
        ASSERT_EQ(part.begin, next);
        ASSERT_TRUE(part.size() == size / n || part.size() == size / n + 1);
        for (; next < part.end; ++next) ASSERT_EQ(whole.part_holding(next, n), i);
      }
      ASSERT_EQ(next, whole.end);
    }
  }
}

TEST(Range, OnlyTheLastPieceIsShort) {
  const Range whole{10, 20};
  EXPECT_EQ(whole.pieces(4), 3);
  EXPECT_EQ(whole.piece(1, 4), (Range{14, 18}));
  EXPECT_EQ(whole.piece(2, 4), (Range{18, 20}));
  EXPECT_TRUE(whole.piece(3, 4).empty());
}

}  // namespace
}  // namespace syncyte
