#include "engine/cpu/layers/dense_stack.hpp"

namespace syncyte::cpu {
namespace {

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
    const Precision precision = capacity.precision;
    const Index columns = linear.matrix.columns;
    const Factors factors{{precision, dense_tile_rows, std::max(linear.n_dense, columns)},
                          {precision, linear.n_dense, columns},
                          {precision, dense_tile_rows, panel_width}};
    maps_.push_back({linear, capacity.layout.is_frozen(linear.matrix),
                     DenseRows(rows.most(capacity), columns), std::vector(capacity.threads, factors)});
  };
  for (const Layer& layer : part.layers) {
    add_map(layer.linear);
    activations_.emplace_back(layer, capacity, rows, Phase::classes);
  }
  add_map(part.head);
  const Index widest_input = std::max(first_map_of(part).n_dense, part.head.n_dense);
  Index most_rows = 0;
  for (const Map& map : maps_) most_rows = std::max(most_rows, map.linear.matrix.rows);
  shares_.assign(capacity.threads,
                 {DenseRows(most_rows, std::max(part.head.n_dense, part.head.matrix.columns)),
                  DenseRows(dense_tile_rows, widest_input), AlignedVector<float>(weights_.size())});
}

const std::int32_t* DenseStack::classes_of(const Linear& linear, Range tile) const {
  return linear.n_one_hot > 0 ? &rows_.classes[tile.begin] : nullptr;
}

DenseView DenseStack::input_of(const Worker& worker, std::size_t map, Range tile, bool is_first_visit) {
  if (map == 0) return input_.view(tile);
  return activations_[map - 1].apply(worker, maps_[map - 1].output, tile, is_first_visit);
}

ConstPanel DenseStack::join_panels(const Worker& worker, const Linear& linear) {
  DenseRows& joined = shares_[worker.thread].weights;
  for (Index panel = 0; panel < linear.matrix.panels(); ++panel) {
    const Range columns = columns_of(linear.matrix, panel);
    const ConstPanel weights = panel_of(worker.weights, linear.matrix, panel);
    for (Index k = 0; k < linear.matrix.rows; ++k)
      std::copy_n(weights.row(k), round_up(columns.size(), floats_per_line), joined.row(k) + columns.begin);
  }
  for (Index k = linear.bias_row() + 1; k < linear.matrix.rows; ++k)
    add_row(joined.row(linear.bias_row()), linear.matrix.columns, joined.row(k));
  return joined.from(0);
}

void DenseStack::map_forward(const Worker& worker, Map& map, DenseView input, Range tile) const {
  const std::int32_t* const classes = classes_of(map.linear, tile);
  const ConstPanel biases = shares_[worker.thread].weights.from(map.linear.bias_row());
  Factors& own = map.factors[worker.thread];
  own.weights.multiply(own.left.take(input), classes != nullptr ? biases.from(1) : ConstPanel{biases.data, 0},
                       map.output.panel(tile.begin, 0), {}, classes);
}

void DenseStack::forward(const Worker& worker) {
  for (std::size_t m = 0; m < maps_.size(); ++m) {
    const bool is_hidden = m < activations_.size();
    const Linear& linear = maps_[m].linear;
    maps_[m].factors[worker.thread].weights.take(join_panels(worker, linear), linear.n_dense,
                                                 linear.matrix.columns);
    if (is_hidden) activations_[m].start_measuring(worker);
    for_each_tile(rows_.own(worker), [&](Range tile) {
      map_forward(worker, maps_[m], input_of(worker, m, tile, true), tile);
      if (is_hidden) activations_[m].measure(worker, maps_[m].output, tile);
    });
    if (is_hidden) activations_[m].finish_measuring(worker);
  }
}

void DenseStack::add_weight_gradient(const Worker& worker, Map& map, DenseView input, DenseRows& gradient,
                                     Range tile) {
  const Linear& linear = map.linear;
  Factors& own = map.factors[worker.thread];
  const DenseView left = own.left.take(input.transposed());
  for (Index panel = 0; panel < linear.matrix.panels(); ++panel) {
    const Range columns = columns_of(linear.matrix, panel);
    const Panel total{&shares_[worker.thread].gradient[linear.matrix.panel_row(panel, 0) - weights_.begin]};
    const ConstPanel from = gradient.panel(tile.begin, columns.begin).view();
    own.gradient.take(from, tile.size(), columns.size());
    own.gradient.multiply(left, total.view(), total);
    add_bias_gradients(from, classes_of(linear, tile), tile.size(), columns.size(),
                       total.from(linear.bias_row()));
    // With classes, the bias's gradient is the sum of theirs, and is taken at the end.
    if (tile.end < rows_.own(worker).end) continue;
    for (Index c = 0; c < linear.n_one_hot; ++c)
      add_row(total.row(linear.bias_row() + 1 + c), columns.size(), total.row(linear.bias_row()));
  }
}

void DenseStack::backward(const Worker& worker) {
  Share& own = shares_[worker.thread];
  std::ranges::fill(own.gradient, 0);
  for (std::size_t m = maps_.size(); m-- > 0;) {
    Map& map = maps_[m];
    Factors& factors = map.factors[worker.thread];
    factors.weights.take_transposed(join_panels(worker, map.linear), map.linear.n_dense,
                                    map.linear.matrix.columns);
    const bool is_hidden = m < activations_.size();
    DenseRows& gradient = is_hidden ? hidden_gradient_ : map.output;
    for_each_tile(rows_.own(worker), [&](Range tile) {
      if (is_hidden) activations_[m].through_batch_norm(worker, map.output, hidden_gradient_, tile);
      if (!map.is_frozen) add_weight_gradient(worker, map, input_of(worker, m, tile, false), gradient, tile);
      const Panel back = m == 0 ? input_gradient_.panel(tile.begin, 0) : own.input_gradient.panel(0, 0);
      factors.weights.multiply(factors.left.take(gradient.view(tile)), {}, back);
      if (m > 0)
        activations_[m - 1].back_to_batch_norm(worker, maps_[m - 1].output, back.view(), hidden_gradient_,
                                               tile);
    });
    if (m == 0) break;
    activations_[m - 1].write_gradient(worker, own.gradient, weights_.begin);
    activations_[m - 1].sum_gradients(worker);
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
