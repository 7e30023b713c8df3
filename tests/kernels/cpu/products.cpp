// The sparse and dense matrix products.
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

void add_product(Trial& t) {
  const Index rows = t.size(128, 30);
  const Index inner = t.size(128, 40);
  const Index columns = t.size(20, 150);
  const bool is_transposed = t.maybe(false);
  const Floats a = is_transposed ? rows_of(t, inner, rows) : rows_of(t, rows, inner);
  const cpu::DenseView view = is_transposed ? cpu::DenseView{a, inner, rows, a.stride}.transposed()
                                            : cpu::DenseView{a, rows, inner, a.stride};
  const Floats b = rows_of(t, inner, columns);
  const Floats out = rows_of(t, rows, columns);
  t.compare([&] { cpu::add_product(view, b, columns, out); },
            [&] {
              for_each_of(rows, columns, [&](Index r, Index c) {
                out(r, c) +=
                    sum_over(inner, [&](Index k) { return (is_transposed ? a(k, r) : a(r, k)) * b(k, c); });
              });
            });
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

void set_biases(Trial& t) {
  const ClassRows a{t};
  t.compare([&] { cpu::set_biases(a.biases, a.given, a.rows, a.columns, a.values); },
            [&] {
              for_each_of(a.rows, a.columns, [&](Index r, Index c) {
                a.values(r, c) = a.biases(0, c) + (a.has_classes ? a.biases(1 + a.classes.at(r), c) : 0);
              });
            });
}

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
          {"transposed", transposed},   {"add_product", add_product},
          {"set_biases", set_biases},   {"add_bias_gradients", add_bias_gradients}};
}

}  // namespace syncyte::test::on_cpu
