#pragma once

#include "atlas/columns/cell_matching.hpp"

namespace syncyte {

// Collective over the world. As match_cells, but the table may instead have a row for each value of a column
// of obs, as a table of donors has. docs/reference/selection.md has the rule. Refuses one that matches
// neither way.
CellMatch match_table(const Table& table, const std::vector<std::string>& columns, const Obs& obs,
                      const SharedArray<Index>& entries, const DataContext& context);

}  // namespace syncyte
