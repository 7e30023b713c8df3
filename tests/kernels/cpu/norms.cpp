// Batch norm, layer norm, ReLU and dropout.
#include "engine/cpu/kernels/activation.hpp"
#include "engine/cpu/kernels/layer_norm.hpp"
#include "engine/cpu/kernels/panel_norm.hpp"
#include "engine/cpu/kernels/rectify.hpp"
#include "kernels/cpu/trials.hpp"

namespace syncyte::test::on_cpu {
namespace {

// What the activation kernels work on.
struct Layer {
  explicit Layer(Trial& trial) : t(trial) {
    tile = {
        rows,           width,      values,     result, t.maybe(true), mean, factor, shift, inverse_deviation,
        t.maybe(false), normalized, row_factors};
    if (t.maybe(true)) {
      tile.kept = kept;
      tile.boost = 1.25F;
    }
  }

  cpu::UnitSums sums() { return {first, second, scratch.data(), scratch.data() + width}; }

  Trial& t;
  Index rows = t.size(128, 40);
  Index width = t.choose(128, 3, 150);
  Floats values = rows_of(t, rows, width);
  Floats result = rows_of(t, rows, width);
  Floats normalized = rows_of(t, rows, width);
  Floats gradient = rows_of(t, rows, width);
  Floats mean = t.reals(width);
  Floats factor = t.reals(width);
  Floats shift = t.reals(width);
  Floats inverse_deviation = t.reals(width, 0.5, 2);
  Floats row_factors = t.reals(rows, 0.5, 2);
  Array<std::uint8_t> kept = t.wholes<std::uint8_t>(rows * width, 0, 1);
  Array<double> first = t.reals<double>(width);
  Array<double> second = t.reals<double>(width);
  std::vector<float> scratch = std::vector<float>(2 * width);
  cpu::ActivationTile tile;
};

void add_moments(Trial& t) {
  Layer a(t);
  t.compare([&] { cpu::add_moments(a.values, a.rows, a.width, a.sums()); },
            [&] {
              for_each_of(a.rows, a.width, [&](Index r, Index i) {
                a.first[i] += a.values(r, i);
                a.second[i] += square(a.values(r, i));
              });
            });
}

void activate_rows(Trial& t) {
  const Layer a(t);
  t.compare([&] { cpu::activate_rows(a.tile); },
            [&] {
              const Floats& y = a.tile.has_layer_norm ? a.normalized : a.result;
              for_each_of(a.rows, a.width, [&](Index r, Index i) {
                y(r, i) = (a.values(r, i) - a.mean[i]) * a.factor[i] + a.shift[i];
              });
              for (Index r = 0; a.tile.has_layer_norm && r < a.rows; ++r)
                a.row_factors[r] = normalize(y.row(r, a.width));
              for_each_of(a.rows, a.width, [&](Index r, Index i) {
                const double kept = a.tile.kept == nullptr ? 1 : a.kept[r * a.width + i];
                a.result(r, i) = std::max(0.0, y(r, i)) * a.tile.boost * kept;
              });
            });
}

void pull_back_activation(Trial& t) {
  Layer a(t);
  const Floats incoming = rows_of(t, a.rows, a.width);
  t.compare([&] { cpu::pull_back_activation(a.tile, incoming, a.gradient, a.sums()); },
            [&] {
              for_each_of(a.rows, a.width, [&](Index r, Index i) {
                a.gradient(r, i) = a.result(r, i) > 0 ? a.tile.boost * incoming(r, i) : 0;
              });
              for (Index r = 0; a.tile.has_layer_norm && r < a.rows; ++r)
                normalize_backward(a.normalized.row(r, a.width), a.row_factors[r],
                                   a.gradient.row(r, a.width));
              for_each_of(a.tile.has_batch_norm ? a.rows : 0, a.width, [&](Index r, Index i) {
                a.first[i] += a.gradient(r, i);
                a.second[i] += a.gradient(r, i) * (a.values(r, i) - a.mean[i]) * a.inverse_deviation[i];
              });
            });
}

void pull_back_batch_norm(Trial& t) {
  const Layer a(t);
  const Floats offsets = t.reals(a.width);
  const Floats slopes = t.reals(a.width);
  t.compare([&] { cpu::pull_back_batch_norm(a.tile, offsets, slopes, a.gradient); },
            [&] {
              for_each_of(a.rows, a.width, [&](Index r, Index i) {
                a.gradient(r, i) =
                    a.factor[i] * (a.gradient(r, i) - offsets[i] - (a.values(r, i) - a.mean[i]) * slopes[i]);
              });
            });
}

void normalize_row(Trial& t) {
  const Index width = t.choose(128, 3, 300);
  const Floats x = t.reals(width);
  const Floats factor = t.zeros(1);
  t.compare([&] { *factor.data = cpu::normalize_row(x, width); }, [&] { factor[0] = normalize(x.twin); });
}

void normalize_row_backward(Trial& t) {
  const Index width = t.size(128, 300);
  const Floats y = t.reals(width);
  const Floats g = t.reals(width);
  t.compare([&] { cpu::normalize_row_backward(y, 1.5F, width, g); },
            [&] { normalize_backward(y.twin, 1.5, g.twin); });
}

void list_active_units(Trial& t) {
  const Index n = t.size(128, 300);
  const Floats values = t.reals(round_up(n, panel_width));
  const auto kept = t.wholes<std::uint8_t>(round_up(n, panel_width), 0, 1);
  const auto units = t.zeros<int>(round_up(n, cpu::vector_slack));
  const Floats outputs = t.zeros(round_up(n, cpu::vector_slack));
  const auto found = t.zeros<Index>(1);
  t.compare([&] { *found.data = cpu::list_active_units(values, kept, 1.25F, n, units, outputs); },
            [&] {
              units.ignore();
              outputs.ignore();
              for (Index i = 0; i < n; ++i) {
                if (values[i] <= 0 || kept[i] == 0) continue;
                units[found.at(0)] = i;
                outputs[found.at(0)] = 1.25 * values[i];
                found[0] += 1;
              }
            });
}

struct Columns {
  Trial& t;
  Index cells = some_cells(t);
  Floats tile = tile_of(t, cells);
  Floats other = tile_of(t, cells);
  Floats means = t.reals(panel_width);
  Floats factors = t.reals(panel_width);
  Floats first = t.reals(panel_width);
  Floats second = t.reals(panel_width);
};

void measure_columns(Trial& t) {
  const Columns a{t};
  t.compare([&] { cpu::measure_columns(a.tile, a.cells, a.means, a.second); },
            [&] {
              for (Index i = 0; i < panel_width; ++i) {
                a.means[i] = sum_over(a.cells, [&](Index c) { return a.tile(c, i); }) / a.cells;
                a.second[i] =
                    sum_over(a.cells, [&](Index c) { return square(a.tile(c, i) - a.means[i]); }) / a.cells;
              }
            });
}

void rescale_columns(Trial& t) {
  const Columns a{t};
  const Floats& out = t.maybe(false) ? a.tile : a.other;
  t.compare([&] { cpu::rescale_columns(a.tile, a.cells, a.means, a.factors, a.first, out); },
            [&] {
              for_each_of(a.cells, panel_width, [&](Index c, Index i) {
                out(c, i) = (a.tile(c, i) - a.means[i]) * a.factors[i] + a.first[i];
              });
            });
}

void sum_column_gradients(Trial& t) {
  const Columns a{t};
  t.compare([&] { cpu::sum_column_gradients(a.other, a.tile, a.cells, a.means, a.first, a.second); },
            [&] {
              for (Index i = 0; i < panel_width; ++i) {
                a.first[i] = sum_over(a.cells, [&](Index c) { return a.other(c, i); });
                a.second[i] =
                    sum_over(a.cells, [&](Index c) { return a.other(c, i) * (a.tile(c, i) - a.means[i]); });
              }
            });
}

void pull_back_columns(Trial& t) {
  const Columns a{t};
  t.compare([&] { cpu::pull_back_columns(a.other, a.tile, a.cells, a.means, a.factors, a.first, a.second); },
            [&] {
              for_each_of(a.cells, panel_width, [&](Index c, Index i) {
                a.other(c, i) =
                    a.factors[i] * (a.other(c, i) - a.first[i] - (a.tile(c, i) - a.means[i]) * a.second[i]);
              });
            });
}

}  // namespace

KernelTrials norm_trials() {
  return {{"add_moments", add_moments},
          {"activate_rows", activate_rows},
          {"pull_back_activation", pull_back_activation},
          {"pull_back_batch_norm", pull_back_batch_norm},
          {"normalize_row", normalize_row},
          {"normalize_row_backward", normalize_row_backward},
          {"list_active_units", list_active_units},
          {"measure_columns", measure_columns},
          {"rescale_columns", rescale_columns},
          {"sum_column_gradients", sum_column_gradients},
          {"pull_back_columns", pull_back_columns}};
}

}  // namespace syncyte::test::on_cpu
