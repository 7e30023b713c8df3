#include "atlas/labels/categories.hpp"

#include <gmock/gmock.h>

#include "core/random.hpp"

namespace syncyte {
namespace {

ColumnType merge_labels(const std::vector<std::vector<std::string>>& lists) {
  ColumnMerger merger;
  for (const auto& list : lists)
    merger.add({.categorical = true, .ordered = true, .categories = {list.begin(), list.end()}});
  return merger.merged();
}

TEST(ColumnMerger, KeepsTheOrderOfEveryPart) {
  for (Index trial = 0; trial < 200; ++trial) {
    RandomStream stream(6, trial);
    std::vector<std::vector<std::string>> parts(4);
    for (Index i = 0; i < 12; ++i) {
      const std::string label = fmt::format("{}_{}", stream.bits() % 100, i);
      for (auto& part : parts) {
        if (stream.bits() % 2 == 0) part.push_back(label);
      }
    }
    const ColumnType merged = merge_labels(parts);
    ASSERT_TRUE(merged.ordered);
    for (const auto& part : parts) {
      std::vector<std::string> labels = to_texts(merged.categories);
      std::erase_if(labels, [&](const std::string& label) { return std::ranges::count(part, label) == 0; });
      ASSERT_EQ(labels, part);
    }
  }
}

TEST(ColumnMerger, SortsAsThePartsDoWhereTheyLeaveItOpen) {
  using testing::ElementsAre;
  EXPECT_THAT(to_texts(merge_labels({{"b10"}, {"b9"}, {"a"}}).categories), ElementsAre("a", "b9", "b10"));
  EXPECT_THAT(to_texts(merge_labels({{"b10", "b2"}, {"b9"}, {"b11"}}).categories),
              ElementsAre("b10", "b11", "b2", "b9"));
  const ColumnType at_odds = merge_labels({{"x", "y"}, {"y", "x"}});
  EXPECT_THAT(to_texts(at_odds.categories), ElementsAre("x", "y"));
  EXPECT_FALSE(at_odds.ordered);
}

}  // namespace
}  // namespace syncyte
