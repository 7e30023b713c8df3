#include "engine/cpu/layers/factors.hpp"

#include "engine/cpu/kernels/bf16_products.hpp"

namespace syncyte::cpu {

LeftFactor::LeftFactor(Precision precision, Index most_rows, Index most_columns)
    : is_paired_(precision == Precision::bf16), pairs_(is_paired_ ? most_rows : 0, most_columns) {}

DenseView LeftFactor::taken(DenseView a, Index first_row) const {
  if (!is_paired_) return a;
  const Index n_pairs = divide_up(a.columns, 2);
  const ConstPanel room = pairs_.from(a.column_step == 1 ? first_row : first_row / 2);
  if (a.column_step == 1) return {room.data, a.rows, n_pairs, room.stride};
  return DenseView{room.data, n_pairs, a.rows, room.stride}.transposed();
}

DenseView LeftFactor::take(DenseView a, Index first_row) {
  if (!is_paired_) return a;
  if (a.column_step == 1) {
    pair_columns({a.data, a.row_step}, a.rows, a.columns, pairs_.panel(first_row, 0));
  } else {
    pair_rows({a.data, a.column_step}, a.columns, a.rows, pairs_.panel(first_row / 2, 0));
  }
  return taken(a, first_row);
}

RightFactor::RightFactor(Precision precision, Index most_rows, Index most_columns)
    : is_paired_(precision == Precision::bf16),
      room_(round_up(most_rows, floats_per_line) * round_up(most_columns, floats_per_line)),
      untransposed_(is_paired_ ? room_.size() : 0) {}

void RightFactor::take(ConstPanel b, Index rows, Index columns) {
  columns_ = columns;
  factor_ = b;
  if (!is_paired_) return;
  const Panel paired{room_.data(), round_up(columns, floats_per_line)};
  pair_rows(b, rows, columns, paired);
  factor_ = paired.view();
}

void RightFactor::take_transposed(ConstPanel b, Index rows, Index columns) {
  if (is_paired_) {
    const Panel paired{untransposed_.data(), round_up(divide_up(columns, 2), floats_per_line)};
    pair_columns(b, rows, columns, paired);
    b = paired.view();
    columns = divide_up(columns, 2);
  }
  const Panel turned{room_.data(), round_up(rows, floats_per_line)};
  transpose(b, rows, columns, turned);
  factor_ = turned.view();
  columns_ = rows;
}

void RightFactor::multiply(DenseView left, ConstPanel start, Panel out, const Lookahead& ahead,
                           const std::int32_t* start_rows) const {
  (is_paired_ ? multiply_pairs : cpu::multiply)({left, factor_, columns_, start, out, start_rows}, ahead);
}

}  // namespace syncyte::cpu
