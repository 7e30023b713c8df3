#include "io/bytes/read_ahead.hpp"
#include "core/random.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <utility>

namespace syncyte {
namespace {

TEST(ReadAhead, AnExpectedRunIsAskedForOnceAndNotPastItsEnd) {
  RandomStream dice(0, 0);
  for (int trial = 0; trial < 200; ++trial) {
    const auto below = [&](Index n) { return static_cast<Index>(dice.bits() % n); };
    const Range share{below(500), 501 + below(500)};
    const Index lead = 1 + below(300);
    ReadAhead ahead(1000, lead);
    ahead.expect(share);
    Index asked = share.begin;
    for (Range rows{share.begin, share.begin}; rows.end < share.end;) {
      rows = {rows.end, std::min(share.end, rows.end + 1 + below(40))};
      for (const Range next : ahead.at(rows)) ASSERT_EQ(next.begin, std::exchange(asked, next.end));
      ASSERT_EQ(asked, std::min(share.end, rows.end + lead));
    }
  }
}

TEST(ReadAhead, EvenStridesAreForeseenAndTheRowsBetweenLeftAlone) {
  ReadAhead ahead(10'000, 200);
  std::vector<bool> is_asked(10'000);
  for (Index begin = 300; begin < 10'000; begin += 100) {
    EXPECT_TRUE(begin <= 600 || (is_asked[begin] && is_asked[begin + 9])) << begin;
    for (const Range next : ahead.at({begin, begin + 10}))
      std::fill_n(is_asked.begin() + next.begin, next.size(), true);
  }
  EXPECT_EQ(std::ranges::count(is_asked, true), 970);
}

}  // namespace
}  // namespace syncyte
