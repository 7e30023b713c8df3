#include "sampler/labelled_sampler.hpp"

#include <gmock/gmock.h>

#include <set>

#include "core/random.hpp"

namespace syncyte::test {
namespace {

constexpr Index n_classes = 3;

struct Labelled {
  explicit Labelled(std::uint64_t seed) : stream(seed, 0), codes(300 + stream.bits() % 500) {
    // Class 2 is rare, and code 3 means no label.
    for (std::int32_t& code : codes)
      code = stream.uniform() < 0.02F ? 2 : std::array{0, 1, 3}[stream.bits() % 3];
  }

  RandomStream stream;
  std::vector<std::int32_t> codes;
  Index batch_size = 3 + stream.bits() % 30;
  Split split{Permutation(std::ssize(codes), 1), {}, {std::nullopt, batch_size, 1 + stream.bits() % 5}};

  // An epoch's labelled blocks, in order of step and stratum.
  std::vector<std::vector<Index>> epoch(Index number, int n_ranks, std::optional<Index> limit = {}) const {
    std::vector<std::vector<Index>> blocks;
    const Index steps = Sampler(split, {batch_size}).steps_per_epoch();
    for (Index step = number * steps; step < (number + 1) * steps; ++step) {
      for (int rank = 0; rank < n_ranks; ++rank) {
        const SamplerOptions options{batch_size, 7, 0, rank, n_ranks};
        LabelledSampler sampler(split, options, {codes, n_classes, n_classes, limit});
        const auto own = sampler.step(step);
        EXPECT_EQ(own.size(), Sampler(split, options).step(step).own_blocks.size());
        for (const CellList block : own) blocks.emplace_back(block.begin(), block.end());
      }
    }
    return blocks;
  }

  std::vector<Index> class_sizes(const std::vector<std::vector<Index>>& blocks) const {
    std::set<Index> seen;
    for (const auto& block : blocks) {
      EXPECT_TRUE(block.size() != 1 && std::ssize(block) <= batch_size);
      seen.insert(block.begin(), block.end());
    }
    std::vector<Index> sizes(n_classes);
    for (const Index cell : seen) {
      EXPECT_EQ(split.role(cell), Role::train);
      ++sizes.at(codes[cell]);
    }
    return sizes;
  }
};

TEST(LabelledSampler, AnEpochHasEveryLabelledTrainingCellOnAnyRanks) {
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    const Labelled data(seed);
    std::vector<Index> expected(n_classes + 1);
    for (Index cell = 0; cell < data.split.n_cells(); ++cell)
      expected[data.codes[cell]] += data.split.role(cell) == Role::train ? 1 : 0;
    expected.pop_back();
    EXPECT_EQ(data.class_sizes(data.epoch(1, 1)), expected);
    EXPECT_EQ(data.epoch(1, 3), data.epoch(1, 1));
    EXPECT_NE(data.epoch(2, 1), data.epoch(1, 1));
  }
}

TEST(LabelledSampler, ALimitHoldsOverAllStrataAndIsDrawnAgainEachEpoch) {
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    const Labelled data(seed);
    auto blocks = data.epoch(0, 2, 23);
    EXPECT_THAT(data.class_sizes(blocks), testing::ElementsAre(23, 23, testing::Le(23)));
    std::ranges::copy(data.epoch(1, 2, 23), std::back_inserter(blocks));
    EXPECT_GT(data.class_sizes(blocks)[0], 30);
  }
}

}  // namespace
}  // namespace syncyte::test
