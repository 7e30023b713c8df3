#pragma once

#include "engine/cpu/kernels/panel.hpp"

// Plain products, which beat finding the zeros where a map has few outputs.
namespace syncyte::cpu {

// Element (i, k) is at data[i * row_step + k * column_step], so a transpose is the same memory.
struct DenseView {
  const float* data = nullptr;
  Index rows = 0;
  Index columns = 0;
  Index row_step = 0;
  Index column_step = 1;

  DenseView transposed() const { return {data, columns, rows, column_step, row_step}; }
};

// A [rows, width] array, each row padded with zeros to whole cache lines.
class DenseRows {
 public:
  DenseRows(Index rows, Index width)
      : width_(width), stride_(round_up(width, floats_per_line) | floats_per_line), values_(rows * stride_) {}

  float* row(Index i) { return values_.data() + i * stride_; }
  const float* row(Index i) const { return values_.data() + i * stride_; }
  Panel panel(Index first_row, Index first_column) { return {row(first_row) + first_column, stride_}; }
  ConstPanel from(Index first_row) const { return {row(first_row), stride_}; }
  DenseView view(Range rows) const { return {row(rows.begin), rows.size(), width_, stride_}; }

 private:
  Index width_;
  Index stride_;  // an odd number of lines, so that a column's values spread over the cache's sets
  AlignedVector<float> values_;
};

// The same, padded to whole panels.
class Activations : public DenseRows {
 public:
  Activations(Index cells, Index width) : DenseRows(cells, round_up(width, panel_width)) {}

  Panel panel(Index panel) { return DenseRows::panel(0, panel * panel_width); }
};

// out = start + a b, over the first `columns` of all but `a`. Their rows need room up to a multiple of
// floats_per_line.
struct Product {
  DenseView a;
  ConstPanel b;
  Index columns = 0;
  ConstPanel start;  // it may be `out`, or one row with a stride of 0, or null for zeros
  Panel out;
  const std::int32_t* start_rows = nullptr;  // if set, the row of `start` for each row of `out`
};
void multiply(const Product& product, const Lookahead& ahead = {});

// out[c][r] = in[r][c], bit for bit.
void transpose(ConstPanel in, Index rows, Index columns, Panel out);

// totals[1 + classes[r]] += gradient[r], in whole cache lines. With null `classes`, every row goes to
// totals[0].
void add_bias_gradients(ConstPanel gradient, const std::int32_t* classes, Index rows, Index columns,
                        Panel totals);

}  // namespace syncyte::cpu
