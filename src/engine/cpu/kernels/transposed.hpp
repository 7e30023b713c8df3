#pragma once

#include "engine/cpu/kernels/panel.hpp"

namespace syncyte::cpu {

// Some columns of a sparse [cells, inputs] matrix, as a row for each column and group of cells. A weight's
// gradient is a sum over cells, so this is the form in which a thread finds it for the weights it owns.
class Transposed {
 public:
  Transposed(Index max_cells, Index max_columns, Index max_entries_per_cell);

  // The indices in each row of `by_cell` must rise.
  void build(SparseRows by_cell, Range columns);

  Index groups() const { return groups_; }
  // `columns` are numbered as in `by_cell`. The entries' indices are cells, counted from the group's first.
  SparseRows rows(Index group, Range columns) const {
    const std::int32_t* const begin =
        offsets_.data() + group * columns_.size() + (columns.begin - columns_.begin);
    return {columns.size(), begin, begin + 1, index_.data(), value_.data()};
  }

  Index entries() const { return offsets_[groups_ * columns_.size()]; }
  const AlignedVector<float>& values() const { return value_; }

 private:
  Range columns_;
  Index groups_ = 0;
  std::vector<Range> wanted_;  // by cell: its entries within the columns
  AlignedVector<std::int32_t> offsets_;
  AlignedVector<std::int32_t> index_;
  AlignedVector<float> value_;
};

}  // namespace syncyte::cpu
