#include "sampler/sampler.hpp"

#include <map>
#include <set>

#include "core/random.hpp"
#include "support/allocations.hpp"
#include "support/checks.hpp"

namespace syncyte::test {
namespace {

using Blocks = std::vector<std::vector<Index>>;

// The blocks of a step over all ranks, in order of stratum.
Blocks blocks_of(const Split& split, SamplerOptions options, Index number) {
  Blocks blocks;
  for (options.rank = 0; options.rank < options.n_ranks; ++options.rank) {
    Sampler sampler(split, options);
    for (const CellList block : sampler.step(number).own_blocks)
      blocks.emplace_back(block.begin(), block.end());
  }
  return blocks;
}

TEST(Sampler, ABoundedValidationTakesTheSameCellsOnAnyNumberOfRanks) {
  for (const Index n_cells : {500, 2570, 30'000}) {
    const Split split(Permutation(n_cells, 1), {}, {std::nullopt, 128, 4});
    const auto validating = [&](int n_ranks) {
      std::multiset<Index> cells;
      for (int rank = 0; rank < n_ranks; ++rank) {
        Sampler sampler(split,
                        {.batch_size = 128, .rank = rank, .n_ranks = n_ranks, .most_validation_cells = 256});
        for (Index i = 0; i < sampler.n_validation_blocks(); ++i) {
          for (const Index cell : sampler.validation_block(i)) cells.insert(cell);
        }
      }
      return cells;
    };
    const std::multiset<Index> cells = validating(1);
    EXPECT_EQ(std::ssize(cells), std::min<Index>(256, n_cells / 10));
    EXPECT_EQ(validating(3), cells);
    for (const Index cell : cells)
      ASSERT_TRUE(cells.count(cell) == 1 && split.role(cell) == Role::validation);
  }
}

TEST(Sampler, AnEpochTakesEveryTrainingCellOnceOnAnyNumberOfRanks) {
  for (Index trial = 0; trial < 150; ++trial) {
    RandomStream stream(1, trial);
    const Index n_cells = 6 + stream.bits() % 300;
    std::vector<Index> empty_slots;
    for (Index slot = 4; slot < n_cells; ++slot) {
      if (stream.uniform() < 0.1F * static_cast<float>(trial % 3)) empty_slots.push_back(slot);
    }
    SamplerOptions options{.batch_size = 3 + stream.bits() % 30, .seed = trial, .run_cells = trial % 2 * 16};
    const Split split(Permutation(n_cells, trial), empty_slots,
                      {std::nullopt, options.batch_size, 1 + stream.bits() % 9});
    SCOPED_TRACE(trial);

    Sampler sampler(split, options);
    std::map<Role, std::multiset<Index>> seen;
    for (Index step = 0; step < sampler.steps_per_epoch(); ++step) {
      options.n_ranks = 1;
      const Blocks blocks = blocks_of(split, options, step);
      options.n_ranks = 4;
      ASSERT_EQ(blocks_of(split, options, step), blocks);
      for (const auto& block : blocks) {
        ASSERT_TRUE((Range{2, options.batch_size + 1}.contains(std::ssize(block))));
        seen[Role::train].insert(block.begin(), block.end());
      }
    }
    for (Index i = 0; i < sampler.n_validation_blocks(); ++i) {
      for (const Index cell : sampler.validation_block(i)) seen[Role::validation].insert(cell);
    }
    for (const Index slot : empty_slots) seen[Role::unused].insert(split.cell_in_slot(slot));
    std::map<Role, std::multiset<Index>> expected;
    for (Index cell = 0; cell < n_cells; ++cell) expected[split.role(cell)].insert(cell);
    ASSERT_EQ(seen, expected);
  }
}

TEST(Sampler, DrawsGiveTheCellsOfTheBlocks) {
  RandomStream stream(3, 0);
  for (int trial = 0; trial < 60; ++trial) {
    const Index n_cells = 40 + stream.bits() % 400;
    const Index batch_size = 2 + stream.bits() % 20;
    std::vector<Index> empty;
    for (Index slot = 0; slot < n_cells; ++slot) {
      if (stream.uniform() < 0.2F) empty.push_back(slot);
    }
    const Split split(Permutation(n_cells, trial), empty, {0.7, batch_size, 1 + trial % 5});
    const Index run_cells = trial % 2 == 0 ? 0 : batch_size + stream.bits() % 30;
    Sampler sampler(split, {batch_size, trial, run_cells, trial % 3 / 2, 2});
    const auto expect_same = [&](const BlockDraw& draw, CellList cells) {
      ASSERT_EQ(draw.size, std::ssize(cells));
      for (Index i = 0; i < draw.size; ++i) EXPECT_EQ(split.shuffle().cell_at(draw.position(i)), cells[i]);
    };
    for (Index number = 0; number < 2 * sampler.steps_per_epoch(); ++number) {
      const Step drawn = sampler.draw(number);
      const Step listed = sampler.step(number);
      EXPECT_EQ(drawn.cells, listed.cells);
      ASSERT_EQ(drawn.own_draws.size(), listed.own_blocks.size());
      for (std::size_t b = 0; b < drawn.own_draws.size(); ++b)
        expect_same(drawn.own_draws[b], listed.own_blocks[b]);
    }
    const BlockSeries validating = sampler.validation_blocks();
    for (Index i = 0; i < validating.size; ++i) expect_same(validating.draw(i), validating.cells(i));
  }
}

TEST(Sampler, EpochsDifferAndAllocateNothing) {
  const Split split(Permutation(1000, 1), {}, {.blocks_per_step = 2});
  Sampler sampler(split, {});
  EXPECT_NE(blocks_of(split, {}, 0), blocks_of(split, {}, sampler.steps_per_epoch()));
  const Index before = allocations();
  for (Index step = 0; step < 3 * sampler.steps_per_epoch(); ++step) sampler.step(step);
  EXPECT_EQ(allocations(), before);
}

// 0.9 of 4,409 rounds up to 3,969, which is 31 blocks and one cell.
TEST(Split, MovesALoneLastCellToValidationUnlessTheSizeWasGiven) {
  const Permutation shuffle(4409, 1);
  EXPECT_EQ(Split(shuffle, {}, {}).training().size(), 3968);
  EXPECT_EQ(Split(shuffle, {}, {.train_size = 0.9}).training().size(), 3969);
  EXPECT_THAT([] { const Split split(Permutation(1, 1), {}, {}); }, refuses("at least 2 cells"));
}

}  // namespace
}  // namespace syncyte::test
