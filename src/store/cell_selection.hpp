#pragma once

#include "parallel/shared_window.hpp"

namespace syncyte {

// A byte for each cell, once on each node: 1 for those that are chosen.
using CellMarks = SharedArray<std::uint8_t>;

// Collective over the world. Afterwards a mark is set on every node if it was on any.
void unite_marks(const CellMarks& marks, const Cluster& cluster);
// Collective over the world. The places whose mark is set, rising.
SharedArray<Index> list_marked(const CellMarks& marks, const Cluster& cluster, std::string_view what);

// Which rows of the inputs are cells. Cells are numbered from 0, in the order of their rows.
class CellSelection {
 public:
  explicit CellSelection(Index n_rows) : size_(n_rows) {}

  Index size() const { return size_; }
  bool is_all() const { return is_all_; }
  Index row(Index cell) const { return is_all_ ? cell : rows_[cell]; }
  // The cells whose rows are among `rows`.
  Range cells_in(Range rows) const;

  // Collective over the world. Those of these cells that are marked.
  CellSelection narrowed(const CellMarks& marks, const Cluster& cluster) const;

 private:
  Index size_;
  bool is_all_ = true;
  SharedArray<Index> rows_;
};

}  // namespace syncyte
