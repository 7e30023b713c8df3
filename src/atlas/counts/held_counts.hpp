#pragma once

#include "store/cell_selection.hpp"
#include "store/rows.hpp"

namespace syncyte {

// Counts that every node has in memory already, which later passes read in place of the inputs.
struct HeldCounts {
  Rows& rows;
  const CellSelection& cells;
  std::span<const std::int32_t> places;  // for each of the inputs' joined genes, its place here, or -1
  Index n_genes = 0;

  // For a row of the inputs, which must be held.
  Index cell_of_row(Index row) const { return cells.cells_in({row, row}).begin; }
};

}  // namespace syncyte
