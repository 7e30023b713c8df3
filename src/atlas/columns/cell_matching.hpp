#pragma once

#include "atlas/columns/obs.hpp"

namespace syncyte {

struct CellMatch {
  Index n_cells = 0;                     // that the table lists
  std::vector<std::string> key_columns;  // of the table, which say nothing new
};

// Collective over the world. Sets each cell's row in a table, or -1. A cell is known by its name and, where
// both sides have one, by its source. Refuses a table that lists no cell, or leaves one unclear. `columns`
// are those that can be read.
CellMatch match_cells(const Table& table, const std::vector<std::string>& columns, const Obs& obs,
                      const SharedArray<Index>& entries, const DataContext& context);

}  // namespace syncyte
