#include "engine/cpu/kernels/transposed.hpp"

#include <numeric>

namespace syncyte::cpu {

Transposed::Transposed(Index max_cells, Index max_columns, Index max_entries_per_cell)
    : wanted_(max_cells),
      offsets_(divide_up(max_cells, group_cells) * max_columns + 2),
      index_(max_cells * std::min(max_columns, max_entries_per_cell)),
      value_(index_.size()) {}

// A counting sort. Counts go two places up, so that after the prefix sum each row's cursor is one place up,
// and filling the row turns it into the next row's offset.
void Transposed::build(SparseRows by_cell, Range columns) {
  columns_ = columns;
  groups_ = divide_up(by_cell.size, group_cells);
  const Index n_offsets = groups_ * columns.size() + 2;
  std::int32_t* const offsets = offsets_.data();
  std::fill_n(offsets, n_offsets, 0);
  const std::int32_t* const from = by_cell.index;
  const auto first_row = [&](Index cell) { return cell / group_cells * columns.size() - columns.begin; };

  for (Index cell = 0; cell < by_cell.size; ++cell) {
    by_cell.fetch(cell + 3);  // or the search would wait for one cache line after another
    const std::int32_t* const end = from + by_cell.end[cell];
    const std::int32_t* const first = std::lower_bound(from + by_cell.begin[cell], end, columns.begin);
    const Range wanted{first - from, std::lower_bound(first, end, columns.end) - from};
    wanted_[cell] = wanted;
    const Index counts = first_row(cell) + 2;
    for (Index e = wanted.begin; e < wanted.end; ++e) ++offsets[counts + from[e]];
  }
  std::partial_sum(offsets, offsets + n_offsets, offsets);

  std::int32_t* const index = index_.data();
  float* const value = value_.data();
  for (Index cell = 0; cell < by_cell.size; ++cell) {
    const Range wanted = wanted_[cell];
    const Index cursors = first_row(cell) + 1;
    for (Index e = wanted.begin; e < wanted.end; ++e) {
      const Index place = offsets[cursors + from[e]]++;
      index[place] = static_cast<std::int32_t>(cell % group_cells);
      value[place] = by_cell.value[e];
    }
  }
}

}  // namespace syncyte::cpu
