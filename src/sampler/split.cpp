#include "sampler/split.hpp"

#include <cmath>
#include <vector>

#include "core/error.hpp"
#include "core/text.hpp"

namespace syncyte {

Split::Split(const Permutation& shuffle, std::span<const Index> empty_slots, const SplitOptions& options)
    : shuffle_(shuffle), empty_slots_(empty_slots) {
  const Index usable = shuffle.size() - std::ssize(empty_slots);
  auto n_train =
      static_cast<Index>(std::ceil(options.train_size.value_or(0.9) * static_cast<double>(usable)));
  // As in scvi-tools, one or two cells left over for the last block validate instead, unless the user chose
  // the size.
  const Index left_over = n_train % options.batch_size;
  if (!options.train_size && n_train > options.batch_size && left_over < 3) n_train -= left_over;
  if (const auto slots = options.validation_slots)
    n_train = usable - *slots + (std::ranges::lower_bound(empty_slots, *slots) - empty_slots.begin());
  if (n_train < 2) {
    refuse(
        "Training needs at least 2 cells, and would have {} ({} in all, {} that may train and have counts in "
        "the chosen genes). "
        "{}",
        n_train, counted(shuffle.size(), "cell"), with_commas(usable),
        usable < 2 ? "Check the matrix, and the options that choose cells and genes."
                   : "Give a larger --train-size.");
  }
  training_ = {usable - n_train, usable};
  n_strata_ = std::min(options.blocks_per_step, n_train / 2);
}

Index Split::slot_at(Index position) const {
  return shuffle().slot_at(position);
}

Role Split::role(Index cell) const {
  const Index slot = shuffle_.inverse(cell);
  const auto next_empty = std::ranges::lower_bound(empty_slots_, slot);
  if (next_empty != empty_slots_.end() && *next_empty == slot) return Role::unused;
  return training_.contains(slot - (next_empty - empty_slots_.begin())) ? Role::train : Role::validation;
}

Range Split::slots_of(Range positions) const {
  const auto boundary = [this](Index position) { return position == 0 ? 0 : slot_at(position); };
  return {boundary(positions.begin), boundary(positions.end)};
}

std::array<Range, 2> Split::slots_of_rank(int rank, int n_ranks) const {
  const Range strata = strata_of_rank(rank, n_ranks);
  const Range trained =
      strata.empty() ? Range{} : Range{stratum(strata.begin).begin, stratum(strata.end - 1).end};
  return {slots_of(validation_of_rank(rank, n_ranks)), slots_of(trained)};
}

void Split::for_each_block(const std::array<Range, 2>& slots, Index block_cells,
                           const std::function<void(std::span<const Index>)>& visit) const {
  std::vector<Index> cells;
  for (const Range run : slots) {
    for (Index i = 0; i < run.pieces(block_cells); ++i) {
      const Range piece = run.piece(i, block_cells);
      cells.clear();
      for (Index slot = piece.begin; slot < piece.end; ++slot) cells.push_back(cell_in_slot(slot));
      visit(cells);
    }
  }
}

}  // namespace syncyte
