#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "cells/cell_draw.hpp"
#include "core/enum_names.hpp"
#include "core/permutation.hpp"

namespace syncyte {

enum class Role : std::uint8_t { train, validation, unused };
constexpr auto names_of(Role /*tag*/) {
  return std::array{"train", "validation", "unused"};
}

struct SplitOptions {
  std::optional<double> train_size;
  Index batch_size = 128;
  Index blocks_per_step = 1;
  std::optional<Index> validation_slots;  // in place of `train_size`: the cells in the first so many validate
};

// Who trains and who validates, all computed from one shuffle of the cells and the list of empty ones. A cell
// that --train-cells leaves out counts as empty here.
//
// A cell's place in the shuffle is its slot. Its place among the cells that have counts, in the same order,
// is its position. The first positions validate. The rest are cut into a stratum for each block of a step, so
// a stratum is a random sample of the cells and yet one run of slots.
class Split {
 public:
  // Borrows `empty_slots`, which rise. Refuses if fewer than two cells would train.
  Split(const Permutation& shuffle, std::span<const Index> empty_slots, const SplitOptions& options);

  Index n_cells() const { return shuffle_.size(); }
  Range validation() const { return {0, training_.begin}; }
  Range training() const { return training_; }
  // Fewer than the blocks a step that were asked for, if a stratum would otherwise have under two cells.
  Index n_strata() const { return n_strata_; }
  Range stratum(Index k) const { return training_.part(k, n_strata_); }

  Index cell_in_slot(Index slot) const { return shuffle_(slot); }
  Index cell_at(Index position) const { return shuffle_(slot_at(position)); }
  Role role(Index cell) const;
  CellShuffle shuffle() const { return {shuffle_, empty_slots_.data(), std::ssize(empty_slots_)}; }

  Range strata_of_rank(int rank, int n_ranks) const { return Range{0, n_strata_}.part(rank, n_ranks); }
  Range validation_of_rank(int rank, int n_ranks) const { return validation().part(rank, n_ranks); }
  // Runs of positions that tile all positions give runs of slots that tile all slots, the empty included.
  Range slots_of(Range positions) const;
  // The slots of the cells that a rank validates, and of those that it trains on.
  std::array<Range, 2> slots_of_rank(int rank, int n_ranks) const;
  // Visits the cells in those slots, up to so many at a time.
  void for_each_block(const std::array<Range, 2>& slots, Index block_cells,
                      const std::function<void(std::span<const Index>)>& visit) const;

 private:
  Index slot_at(Index position) const;

  Permutation shuffle_;
  std::span<const Index> empty_slots_;
  Range training_;
  Index n_strata_ = 1;
};

}  // namespace syncyte
