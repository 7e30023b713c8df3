#include "engine/cpu/layers/map_products.hpp"

#include "engine/cpu/kernels/sparse_products.hpp"

namespace syncyte::cpu {

MapProducts::MapProducts(const LayerInput& input, Index most_cells, Index most_rows)
    : of_gradient_(input.precision(), most_cells, panel_width / 2),
      of_inputs_(input.precision(), divide_up(most_cells, 2), std::min(most_rows, input.n_unlisted())),
      right_(input.precision(), input.n_unlisted() > 0 ? std::max(group_cells, input.n_unlisted()) : 0,
             panel_width),
      terms_per_group_(input.precision() == Precision::bf16 ? group_cells / 2 : group_cells),
      listed_(most_cells, most_rows, input.max_entries_per_cell()) {}

void MapProducts::forward(const LayerInput& input, Range cells, ConstPanel weights, Index columns, Panel out,
                          const Lookahead& ahead) {
  const Index n = input.n_unlisted();
  if (n == 0) return gather_rows(input.rows(cells), weights, out, false, ahead);
  if (!input.lists_only_bias()) gather_rows(input.rows(cells), weights, out, false);
  right_.take(weights, n, columns);
  right_.multiply(input.left_factor(cells),
                  input.lists_only_bias() ? ConstPanel{weights.row(n), 0} : out.view(), out, ahead);
}

void MapProducts::backward(const LayerInput& input, Range cells, ConstPanel weights, Index columns,
                           ConstPanel gradient, Panel sums, const Lookahead& ahead) {
  const Index n = input.n_unlisted();
  if (n == 0) return add_sampled_dots(input.real_rows(cells), gradient, weights, sums.data, ahead);
  right_.take_transposed(weights, n, columns);
  const Panel own = sums.from(cells.begin);
  right_.multiply(of_gradient_.take({gradient.data, cells.size(), columns, gradient.stride}), own.view(), own,
                  ahead);
}

void MapProducts::transpose(const LayerInput& input, Index n_cells, Range rows) {
  cells_ = {0, n_cells};
  const Index first_listed = std::clamp(input.n_unlisted(), rows.begin, rows.end);
  dense_rows_ = {rows.begin, first_listed};
  if (first_listed < rows.end) listed_.build(input.rows(cells_), {first_listed, rows.end});
  if (dense_rows_.empty()) return;
  const DenseView all = input.values(cells_);
  inputs_ = of_inputs_.take(
      DenseView{all.data + rows.begin, n_cells, dense_rows_.size(), all.row_step}.transposed());
}

void MapProducts::weight_gradient(Index group, Range rows, ConstPanel gradient, Index columns, float* out,
                                  bool accumulate, const Lookahead& ahead) {
  const Index first_listed = std::clamp(dense_rows_.end, rows.begin, rows.end);
  const Index n_dense = first_listed - rows.begin;
  const Panel to{out};
  if (first_listed < rows.end) {
    gather_rows(listed_.rows(group, {first_listed, rows.end}), gradient, to.from(n_dense), accumulate,
                n_dense == 0 ? ahead : Lookahead());
  }
  if (n_dense == 0) return;
  const Range terms = Range{0, inputs_.columns}.piece(group, terms_per_group_);
  DenseView left = inputs_;
  left.data += (rows.begin - dense_rows_.begin) * left.row_step + terms.begin * left.column_step;
  left.rows = n_dense;
  left.columns = terms.size();
  if (!accumulate && columns < panel_width) std::fill_n(out, n_dense * panel_width, 0.0F);
  right_.take(gradient, cells_.piece(group, group_cells).size(), columns);
  right_.multiply(left, accumulate ? to.view() : ConstPanel(), to, ahead);
}

}  // namespace syncyte::cpu
