#pragma once

#include "core/permutation.hpp"

// The cells of a block as a rule that gives them, which the host or a GPU can follow. Split explains slots
// and positions.
namespace syncyte {

struct CellShuffle {
  Permutation cell_in_slot;
  const Index* empty_slots = nullptr;  // they rise
  Index n_empty = 0;

  // The j-th empty slot has empty_slots[j] - j cells with counts before it.
  SYNCYTE_PORTABLE Index slot_at(Index position) const {
    Index low = 0;
    for (Index high = n_empty; low < high;) {
      const Index j = low + (high - low) / 2;
      if (empty_slots[j] - j <= position) {
        low = j + 1;
      } else {
        high = j;
      }
    }
    return position + low;
  }
  SYNCYTE_PORTABLE Index cell_at(Index position) const { return cell_in_slot(slot_at(position)); }
};

// Successive cells of a run of neighbouring positions.
struct Stretch {
  Index run_start = 0;  // counted from the first of the block's `positions`; it may wrap around
  Permutation order;    // within the run; if it is empty, they keep theirs
  Index first = 0;      // in that order

  SYNCYTE_PORTABLE Index operator()(Index i) const {
    return run_start + (order.size() == 0 ? first + i : order(first + i));
  }
};

struct BlockDraw {
  Range positions;  // that the cells are among
  Index size = 0;
  Index in_head = 0;  // the cells that `head` gives; any others are from `tail`
  Stretch head;
  Stretch tail;

  SYNCYTE_PORTABLE Index position(Index i) const {
    const bool is_in_head = i < in_head;
    return positions.begin + (is_in_head ? head : tail)(is_in_head ? i : i - in_head) % positions.size();
  }
};

}  // namespace syncyte
