#pragma once

#include "cells/cell_draw.hpp"

namespace syncyte {

// The order in which one stratum's cells are taken in one epoch.
//
// With `run_cells` of 0 it is a plain shuffle. Otherwise it suits a file that was shuffled as it was written:
// the stratum is turned by a random offset and cut into runs of neighbours, and the runs and the cells within
// each are shuffled. Only one run is needed at a time, and the offset gives cells new company every epoch.
class EpochOrder {
 public:
  EpochOrder(Range positions, Index run_cells, Index seed, Index epoch, Index stratum);

  // The position of the i-th cell.
  Index operator()(Index i);
  // The same for some successive cells, which are no more than a run's.
  BlockDraw draw(Range places);
  // The positions of the run after the i-th cell's. Where it wraps around, only those before it does.
  Range next_run(Index i) const;

 private:
  Range run(Index number) const;
  Stretch stretch_from(Index i);

  Range positions_;
  Index run_cells_;
  std::uint64_t key_;
  Index turn_ = 0;
  Permutation run_order_;  // of the whole runs; a short one comes last
  Index current_ = -1;
  Range current_run_;
  Permutation within_run_;
};

}  // namespace syncyte
