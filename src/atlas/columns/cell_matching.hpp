#pragma once

#include "atlas/columns/obs.hpp"

namespace syncyte {

struct CellMatch {
  Index n_cells = 0;                     // that the table lists
  std::vector<std::string> key_columns;  // of the table, which say nothing new
  std::string joined_on;                 // the column of obs, if the table's rows are groups of cells
};

// Collective over the world. Sets each cell's row in a table, or -1. A cell is known by its name and, where
// both sides have one, by its source. Nothing if it lists no cell. Refuses one that leaves a cell unclear.
// `columns` are those that can be read.
std::optional<CellMatch> match_cells(const Table& table, const std::vector<std::string>& columns,
                                     const Obs& obs, const SharedArray<Index>& entries,
                                     const DataContext& context);

}  // namespace syncyte
