#include "engine/cpu/layers/dense_stack.hpp"

namespace syncyte::cpu {
namespace {

Range columns_of(const Matrix& matrix, Index panel) {
  return Range{0, matrix.columns}.piece(panel, panel_width);
}

const Linear& first_map_of(const Encoder& part) {
  return part.layers.empty() ? part.head : part.layers[0].linear;
}

}  // namespace

DenseStack::DenseStack(const Encoder& part, const Capacity& capacity, StackRows rows)
    : rows_(rows),
      weights_{first_map_of(part).matrix.offset, part.head.matrix.offset + part.head.matrix.size()},
      input_(rows.most(capacity), first_map_of(part).n_dense),
      input_gradient_(input_),
      hidden_gradient_(rows.most(capacity), part.head.n_dense) {
  const auto add_map = [&](const Linear& linear) {
    maps_.push_back({linear, capacity.layout.is_frozen(linear.matrix),
                     DenseRows(rows.most(capacity), linear.matrix.columns)});
  };
  for (const Layer& layer : part.layers) {
    add_map(layer.linear);
    activations_.emplace_back(layer, capacity, rows);
  }
  add_map(part.head);
  const Index widest_input = std::max(first_map_of(part).n_dense, part.head.n_dense);
  shares_.assign(capacity.threads,
                 {DenseRows(std::max(part.head.n_dense, part.head.matrix.columns), widest_input),
                  DenseRows(dense_tile_rows, widest_input), AlignedVector<float>(weights_.size())});
}

Range DenseStack::own_rows(const Worker& worker) const {
  const Index per_cell = rows_.per_cell(worker);
  return {worker.cells().begin * per_cell, worker.cells().end * per_cell};
}

const std::int32_t* DenseStack::classes_of(const Linear& linear, Range tile) const {
  return linear.n_one_hot > 0 ? &rows_.classes[tile.begin] : nullptr;
}

DenseView DenseStack::input_of(const Worker& worker, std::size_t map, Range tile, bool is_first_visit) {
  if (map == 0) return input_.view(tile);
  return activations_[map - 1].apply(worker, maps_[map - 1].output, tile, is_first_visit);
}

void DenseStack::map_forward(const Worker& worker, Map& map, DenseView input, Range tile) const {
  const Linear& linear = map.linear;
  for (Index panel = 0; panel < linear.matrix.panels(); ++panel) {
    const Range columns = columns_of(linear.matrix, panel);
    const ConstPanel weights = panel_of(worker.weights, linear.matrix, panel);
    const Panel out = map.output.panel(tile.begin, columns.begin);
    set_biases(weights.from(linear.bias_row()), classes_of(linear, tile), tile.size(), columns.size(), out);
    add_product(input, weights, columns.size(), out);
  }
}

void DenseStack::forward(const Worker& worker) {
  const Range rows = own_rows(worker);
  for (std::size_t m = 0; m < maps_.size(); ++m) {
    const bool is_hidden = m < activations_.size();
    if (is_hidden) activations_[m].start_measuring(worker);
    for (Index i = 0; i < rows.pieces(dense_tile_rows); ++i) {
      const Range tile = rows.piece(i, dense_tile_rows);
      map_forward(worker, maps_[m], input_of(worker, m, tile, true), tile);
      if (is_hidden) activations_[m].measure(worker, maps_[m].output, tile);
    }
    if (is_hidden) activations_[m].finish_measuring(worker);
  }
}

void DenseStack::add_weight_gradient(const Worker& worker, const Linear& linear, DenseView input,
                                     DenseRows& gradient, Range tile) {
  for (Index panel = 0; panel < linear.matrix.panels(); ++panel) {
    const Range columns = columns_of(linear.matrix, panel);
    const Panel total{&shares_[worker.thread].gradient[linear.matrix.panel_row(panel, 0) - weights_.begin]};
    const ConstPanel from = gradient.panel(tile.begin, columns.begin).view();
    add_product(input.transposed(), from, columns.size(), total);
    add_bias_gradients(from, classes_of(linear, tile), tile.size(), columns.size(),
                       total.from(linear.bias_row()));
    // With classes, the bias's gradient is the sum of theirs, and is taken at the end.
    if (tile.end < own_rows(worker).end) continue;
    for (Index c = 0; c < linear.n_one_hot; ++c)
      add_row(total.row(linear.bias_row() + 1 + c), columns.size(), total.row(linear.bias_row()));
  }
}

void DenseStack::backward(const Worker& worker) {
  Share& own = shares_[worker.thread];
  std::ranges::fill(own.gradient, 0);
  const Range rows = own_rows(worker);
  for (std::size_t m = maps_.size(); m-- > 0;) {
    const Linear& linear = maps_[m].linear;
    for (Index output = 0; output < linear.matrix.columns; ++output) {
      const float* const column = worker.weights + linear.matrix.at(0, output);
      for (Index k = 0; k < linear.n_dense; ++k) own.transposed.row(output)[k] = column[k * panel_width];
    }
    const bool is_hidden = m < activations_.size();
    DenseRows& gradient = is_hidden ? hidden_gradient_ : maps_[m].output;
    for (Index i = 0; i < rows.pieces(dense_tile_rows); ++i) {
      const Range tile = rows.piece(i, dense_tile_rows);
      if (is_hidden) activations_[m].through_batch_norm(worker, maps_[m].output, hidden_gradient_, tile);
      const DenseView input = input_of(worker, m, tile, false);
      if (!maps_[m].is_frozen) add_weight_gradient(worker, linear, input, gradient, tile);
      const Panel back = m == 0 ? input_gradient_.panel(tile.begin, 0) : own.input_gradient.panel(0, 0);
      std::fill_n(back.data, tile.size() * back.stride, 0.0F);
      add_product(gradient.view(tile), own.transposed.panel(0, 0).view(), linear.n_dense, back);
      if (m > 0)
        activations_[m - 1].back_to_batch_norm(worker, maps_[m - 1].output, back.view(), hidden_gradient_,
                                               tile);
    }
    if (m > 0) activations_[m - 1].sum_gradients(worker, own.gradient, weights_.begin);
  }
}

void DenseStack::deliver_gradient(const Worker& worker) {
  const Range rows = worker.share({0, weights_.size() / panel_width});
  const Index first = rows.begin * panel_width;
  const Index size = rows.size() * panel_width;
  float* const total = shares_[0].gradient.data() + first;
  for (const Share& share : std::span(shares_).subspan(1))
    add_row(share.gradient.data() + first, size, total);
  worker.deliver(weights_.begin + first, total, size, Phase::classes);
}

}  // namespace syncyte::cpu
