// The sparse and dense matrix products.
#include <bit>

#include "engine/cpu/kernels/bf16_products.hpp"
#include "engine/cpu/kernels/dense_products.hpp"
#include "engine/cpu/kernels/sparse_products.hpp"
#include "engine/cpu/kernels/transposed.hpp"
#include "kernels/cpu/trials.hpp"

namespace syncyte::test::on_cpu {
namespace {

struct SparseProduct {
  Trial& t;
  Index rows = some_cells(t);
  Index columns = t.size(128, 150);
  SparseCountRows a = SparseCountRows(t, rows, columns, round_up(columns, cpu::dots_at_once));
  Floats by_row = tile_of(t, rows);
  Floats by_column = tile_of(t, columns);
  Index parts = t.choose(1, 1, 4);

  cpu::SparseRows view() const {
    cpu::SparseRows all = view_of(a);
    all.parts = parts;
    return all;
  }
};

void gather_rows(Trial& t) {
  const SparseProduct p{t};
  const bool accumulate = t.maybe(false);
  t.compare([&] { cpu::gather_rows(p.view(), p.by_column, p.by_row, accumulate); },
            [&] {
              for_each_of(p.rows, panel_width, [&](Index r, Index i) {
                if (!accumulate) p.by_row(r, i) = 0;
                p.a.for_row(r, [&](Index e, Index j) { p.by_row(r, i) += p.a.value[e] * p.by_column(j, i); });
              });
            });
}

void scatter_rows(Trial& t) {
  const SparseProduct p{t};
  t.compare([&] { cpu::scatter_rows(p.view(), p.by_row, p.by_column); },
            [&] {
              for_each_of(p.rows, panel_width, [&](Index r, Index i) {
                p.a.for_row(r, [&](Index e, Index j) { p.by_column(j, i) += p.a.value[e] * p.by_row(r, i); });
              });
            });
}

void add_sampled_dots(Trial& t) {
  const SparseProduct p{t};
  const Floats dots = t.reals(p.rows * p.a.room);
  t.compare([&] { cpu::add_sampled_dots(p.view(), p.by_row, p.by_column, dots); },
            [&] {
              for (Index r = 0; r < p.rows; ++r) {
                p.a.for_row(r, [&](Index e, Index j) {
                  dots[e] +=
                      sum_over(panel_width, [&](Index i) { return p.by_row(r, i) * p.by_column(j, i); });
                });
                for (Index e = p.a.end.at(r); e % cpu::dots_at_once != 0; ++e) dots[e] = anything;
              }
            });
}

// The result is spread into a dense matrix, and so is its time.
void transposed(Trial& t) {
  const Index cells = t.size(128, 300);
  const Index inputs = t.size(128, 40);
  const Range columns{t.choose(0, 0, inputs / 2), t.choose(inputs, inputs / 2 + 1, inputs)};
  const SparseCountRows by_cell(t, cells, inputs, inputs);
  const Floats dense = t.table(inputs, cells, cells, 0, 0);
  cpu::Transposed result(cells, inputs, inputs);
  t.compare(
      [&] {
        result.build(view_of(by_cell), columns);
        for_each_of(result.groups(), columns.size(), [&](Index group, Index j) {
          const cpu::SparseRows rows = result.rows(group, columns);
          float* const row = dense.data + (columns.begin + j) * cells + group * cpu::group_cells;
          for (Index e = rows.begin[j]; e < rows.end[j]; ++e) row[rows.index[e]] += rows.value[e];
        });
      },
      [&] {
        for (Index c = 0; c < cells; ++c) {
          by_cell.for_row(c, [&](Index e, Index j) {
            if (j >= columns.begin && j < columns.end) dense(j, c) = by_cell.value[e];
          });
        }
      });
}

// To the nearest number with eight bits in its significand, and to the even one of two.
double to_bf16(double value) {
  int exponent = 0;
  const double significand = std::frexp(static_cast<float>(value), &exponent);
  return std::ldexp(std::nearbyint(256 * significand), exponent - 8);
}

double pair_of(double first, double second) {
  const auto bits = [](double value) {
    return std::bit_cast<std::uint32_t>(static_cast<float>(to_bf16(value)));
  };
  return bits(first) >> 16U | bits(second);
}

// Rows of pairs, as whole numbers.
Array<std::uint32_t> pair_table(Trial& t, Index rows, Index width) {
  const Index stride = round_up(width, cpu::floats_per_line);
  Array<std::uint32_t> table = t.zeros<std::uint32_t>(rows * stride);
  table.stride = stride;
  return table;
}

cpu::Panel panel_of(const Array<std::uint32_t>& pairs) {
  return {reinterpret_cast<float*>(pairs.data), pairs.stride};
}

struct DenseProduct {
  // `left` and `right` are the factors as the kernel takes them, with so many terms.
  cpu::Product of(cpu::ConstPanel left, cpu::ConstPanel right, Index terms) const {
    const cpu::DenseView view = is_transposed
                                    ? cpu::DenseView{left.data, terms, rows, left.stride}.transposed()
                                    : cpu::DenseView{left.data, rows, terms, left.stride};
    const std::array<cpu::ConstPanel, 4> from{{{}, out, {starts.data, 0}, starts}};
    return {view, right, columns, from.at(start), out, start == 3 ? start_rows.data : nullptr};
  }
  void twin(const std::function<double(Index, Index, Index)>& term) const {
    for_each_of(rows, columns, [&](Index r, Index c) {
      const std::array from{0.0, out(r, c), starts(0, c), starts(start_rows.at(r), c)};
      out(r, c) = from.at(start) + sum_over(inner, [&](Index k) { return term(r, k, c); });
    });
  }

  Trial& t;
  Index rows = t.size(128, 30);
  Index inner = t.size(128, 40);
  Index columns = t.size(64, 150);
  bool is_transposed = t.maybe(false);
  Index start = t.choose(0, 0, 3);
  Floats starts = rows_of(t, 5, columns);
  Array<int> start_rows = t.wholes(rows, 0, 4);
  Floats out = rows_of(t, rows, columns);
};

void multiply(Trial& t) {
  const DenseProduct p{t};
  const Floats a = p.is_transposed ? rows_of(t, p.inner, p.rows) : rows_of(t, p.rows, p.inner);
  const Floats b = rows_of(t, p.inner, p.columns);
  t.compare(
      [&] { cpu::multiply(p.of(a, b, p.inner)); },
      [&] {
        p.twin([&](Index r, Index k, Index c) { return (p.is_transposed ? a(k, r) : a(r, k)) * b(k, c); });
      });
}

void multiply_pairs(Trial& t) {
  const DenseProduct p{t};
  const Index terms = divide_up(p.inner, 2);
  const Floats a = rows_of(t, p.rows, p.inner);
  const Floats b = rows_of(t, 2 * terms, p.columns);
  const auto left = p.is_transposed ? pair_table(t, terms, p.rows) : pair_table(t, p.rows, terms);
  const auto right = pair_table(t, terms, p.columns);
  for_each_of(p.rows, terms, [&](Index r, Index k) {
    (p.is_transposed ? left(k, r) : left(r, k)) = pair_of(a(r, 2 * k), a(r, 2 * k + 1));
  });
  for_each_of(terms, p.columns,
              [&](Index k, Index c) { right(k, c) = pair_of(b(2 * k, c), b(2 * k + 1, c)); });
  t.compare([&] { cpu::multiply_pairs(p.of(panel_of(left).view(), panel_of(right).view(), terms)); },
            [&] { p.twin([&](Index r, Index k, Index c) { return to_bf16(a(r, k)) * to_bf16(b(k, c)); }); });
}

struct Reshaped {
  // Zeros surround it.
  double at(Index r, Index c) const { return r < rows && c < columns ? in(r, c) : 0; }

  Trial& t;
  Index rows = t.size(128, 40);
  Index columns = t.size(64, 70);
  Floats in = t.table(rows, 80, 80);
};

void pair_columns(Trial& t) {
  const Reshaped a{t};
  const auto out = pair_table(t, a.rows, divide_up(a.columns, 2));
  t.compare([&] { cpu::pair_columns(a.in, a.rows, a.columns, panel_of(out)); },
            [&] {
              for_each_of(a.rows, out.stride,
                          [&](Index r, Index j) { out(r, j) = pair_of(a.at(r, 2 * j), a.at(r, 2 * j + 1)); });
            });
}

void pair_rows(Trial& t) {
  const Reshaped a{t};
  const auto out = pair_table(t, divide_up(a.rows, 2), a.columns);
  t.compare([&] { cpu::pair_rows(a.in, a.rows, a.columns, panel_of(out)); },
            [&] {
              for_each_of(divide_up(a.rows, 2), a.columns,
                          [&](Index i, Index c) { out(i, c) = pair_of(a.at(2 * i, c), a.at(2 * i + 1, c)); });
            });
}

void transpose(Trial& t) {
  const Reshaped a{t};
  const Floats out = rows_of(t, a.columns, a.rows);
  t.compare([&] { cpu::transpose(a.in, a.rows, a.columns, out); },
            [&] { for_each_of(a.rows, a.columns, [&](Index r, Index c) { out(c, r) = a.in(r, c); }); });
}

struct ClassRows {
  Trial& t;
  Index rows = t.size(128, 40);
  Index columns = t.size(128, 150);
  bool has_classes = t.maybe(true);
  Array<int> classes = t.wholes(rows, 0, 4);
  Floats values = rows_of(t, rows, columns);
  Floats biases = rows_of(t, 6, columns);
  const int* given = has_classes ? classes.data : nullptr;
};

void add_bias_gradients(Trial& t) {
  const ClassRows a{t};
  t.compare([&] { cpu::add_bias_gradients(a.values, a.given, a.rows, a.columns, a.biases); },
            [&] {
              for_each_of(a.rows, a.columns, [&](Index r, Index c) {
                a.biases(a.has_classes ? 1 + a.classes.at(r) : 0, c) += a.values(r, c);
              });
            });
}

}  // namespace

KernelTrials product_trials() {
  return {{"gather_rows", gather_rows}, {"add_sampled_dots", add_sampled_dots},
          {"transposed", transposed},   {"scatter_rows", scatter_rows},
          {"multiply", multiply},       {"multiply_pairs", multiply_pairs},
          {"pair_rows", pair_rows},     {"pair_columns", pair_columns},
          {"transpose", transpose},     {"add_bias_gradients", add_bias_gradients}};
}

}  // namespace syncyte::test::on_cpu
