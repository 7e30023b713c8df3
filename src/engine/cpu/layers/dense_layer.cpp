#include "engine/cpu/layers/dense_layer.hpp"

#include "engine/cpu/kernels/sparse_products.hpp"

namespace syncyte::cpu {

DenseLayer::DenseLayer(const Linear& linear, const NetworkPlan& layout, Index max_cells, int n_threads)
    : linear_(linear),
      input_(linear, layout, max_cells),
      output_(max_cells, linear.matrix.columns),
      output_gradient_(output_),
      transposed_(n_threads,
                  Transposed(max_cells, divide_up(std::max(linear.n_dense + 1, linear.n_one_hot), n_threads),
                             input_.max_entries_per_cell())) {}

void DenseLayer::forward(const Worker& worker) {
  const Range cells = worker.cells();
  for (Index panel = 0; panel < linear_.matrix.panels(); ++panel) {
    gather_rows(input_.rows(cells), panel_of(worker.weights, linear_.matrix, panel, linear_.n_genes),
                output_.panel(panel).from(cells.begin), false);
  }
}

void DenseLayer::backward(const Worker& worker) {
  const Range cells = worker.cells();
  std::ranges::fill(slice(input_.gradients(), input_.entries_of(cells)), 0);
  for (Index panel = 0; panel < linear_.matrix.panels(); ++panel) {
    add_sampled_dots(input_.real_rows(cells), output_gradient_.panel(panel).from(cells.begin).view(),
                     panel_of(worker.weights, linear_.matrix, panel, linear_.n_genes),
                     input_.gradients().data());
  }
}

void DenseLayer::deliver_gradient(const Worker& worker) {
  Transposed& transposed = transposed_[worker.thread];
  // Real inputs and categories are shared out apart, because a row of the former is far more work.
  const Index n_real = linear_.n_dense + 1;
  for (const Range kind : {Range{0, n_real}, Range{n_real, n_real + linear_.n_one_hot}}) {
    const Range rows = worker.share(kind);
    if (rows.empty() ||
        worker.layout.is_frozen(linear_.matrix, {linear_.n_genes + kind.begin, linear_.n_genes + kind.end}))
      continue;
    transposed.build(input_.rows(worker.all_cells()), rows);
    deliver_products(worker, transposed, transposed.values().data(), rows, output_gradient_, linear_.matrix,
                     linear_.n_genes, Phase::hidden_layers);
  }
}

void deliver_products(const Worker& worker, const Transposed& inputs, const float* values, Range columns,
                      Activations& output_gradient, const Matrix& matrix, Index first_row, Phase phase) {
  constexpr Index tile_rows = 64;
  alignas(cache_line_bytes) std::array<float, tile_rows * panel_width> tile;
  for (Index panel = 0; panel < matrix.panels(); ++panel) {
    for (Index i = 0; i < columns.pieces(tile_rows); ++i) {
      const Range rows = columns.piece(i, tile_rows);
      const Index offset = matrix.panel_row(panel, first_row + rows.begin);
      const Worker::Destination to = worker.destination(offset, tile.data());
      for (Index group = 0; group < inputs.groups(); ++group) {
        gather_rows(inputs.rows(group, rows).with_values(values),
                    output_gradient.panel(panel).from(group * group_cells).view(), {to.rows},
                    to.holds_sums || group > 0, to.ahead);
      }
      worker.complete(offset, to.rows, rows.size() * panel_width, phase);
    }
  }
  worker.clock.charge(phase);
}

}  // namespace syncyte::cpu
