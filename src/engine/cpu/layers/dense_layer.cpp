#include "engine/cpu/layers/dense_layer.hpp"

namespace syncyte::cpu {

DenseLayer::DenseLayer(const Linear& linear, const Capacity& capacity)
    : linear_(linear),
      input_(linear, capacity),
      output_(capacity.cells, linear.matrix.columns),
      output_gradient_(output_),
      products_(capacity.threads,
                MapProducts(input_, capacity.cells,
                            divide_up(std::max(linear.n_dense, linear.n_one_hot + 1), capacity.threads))) {}

void DenseLayer::forward(const Worker& worker) {
  const Range cells = worker.cells();
  const Matrix& matrix = linear_.matrix;
  for (Index panel = 0; panel < matrix.panels(); ++panel) {
    products_[worker.thread].forward(input_, cells, panel_of(worker.weights, matrix, panel, linear_.n_genes),
                                     columns_of(matrix, panel).size(),
                                     output_.panel(panel).from(cells.begin));
  }
}

void DenseLayer::backward(const Worker& worker) {
  if (linear_.n_dense == 0) return;
  const Range cells = worker.cells();
  const Matrix& matrix = linear_.matrix;
  std::fill_n(input_.sums().row(cells.begin), input_.sums_of(cells).size(), 0.0F);
  for (Index panel = 0; panel < matrix.panels(); ++panel) {
    products_[worker.thread].backward(input_, cells, panel_of(worker.weights, matrix, panel, linear_.n_genes),
                                      columns_of(matrix, panel).size(),
                                      output_gradient_.panel(panel).from(cells.begin).view(), input_.sums());
  }
  input_.finish_sums(cells);
}

void DenseLayer::deliver_gradient(const Worker& worker, bool is_centred) {
  MapProducts& products = products_[worker.thread];
  // Real inputs and ones are shared out apart, because a row of the former is far more work.
  const Index n_real = linear_.n_dense;
  for (const Range kind : {Range{0, n_real}, Range{n_real, n_real + 1 + linear_.n_one_hot}}) {
    const Range rows = worker.share(kind);
    if (rows.empty() ||
        worker.layout.is_frozen(linear_.matrix, {linear_.n_genes + kind.begin, linear_.n_genes + kind.end}))
      continue;
    products.transpose(input_, worker.block.size(), rows);
    deliver_products(
        worker, rows, output_gradient_, linear_.matrix, linear_.n_genes, Phase::hidden_layers,
        [&](Index group, Range some, ConstPanel gradient, Index columns, const Worker::Destination& to) {
          products.weight_gradient(group, some, gradient, columns, to.rows, to.holds_sums, to.ahead);
          if (is_centred && some.begin == n_real) std::fill_n(to.rows, panel_width, 0.0F);
        });
  }
}

}  // namespace syncyte::cpu
