// Batch norm, layer norm, ReLU and dropout.
#include "engine/cpu/kernels/activation.hpp"
#include "engine/cpu/kernels/panel_norm.hpp"
#include "engine/cpu/kernels/rectify.hpp"
#include "kernels/cpu/trials.hpp"

namespace syncyte::test::on_cpu {
namespace {

// What the activation kernels work on.
struct Layer {
  explicit Layer(Trial& trial) : t(trial) {
    tile = {rows,           width,     values,     t.maybe(true), mean, factor, shift, inverse_deviation,
            t.maybe(false), row_means, row_factors};
    if (t.maybe(true)) {
      tile.kept = kept;
      tile.boost = 1.25F;
    }
  }

  cpu::UnitSums sums() { return {first, second, scratch.data(), scratch.data() + width}; }
  double after_batch_norm(Index r, Index i) const {
    return tile.has_batch_norm ? (values(r, i) - mean[i]) * factor[i] + shift[i] : values(r, i);
  }
  double after_norms(Index r, Index i) const {
    return tile.has_layer_norm ? (after_batch_norm(r, i) - row_means[r]) * row_factors[r]
                               : after_batch_norm(r, i);
  }
  // Of ReLU and dropout.
  double slope(Index r, Index i) const {
    return after_norms(r, i) <= 0 ? 0 : tile.kept == nullptr ? 1 : tile.boost * kept[r * width + i];
  }

  Trial& t;
  Index rows = t.size(48, 40);
  Index width = t.choose(128, 3, 150);
  Floats values = rows_of(t, rows, width);
  Floats result = rows_of(t, rows, width);
  Floats gradient = rows_of(t, rows, width);
  Floats mean = t.reals(width);
  Floats factor = t.reals(width);
  Floats shift = t.reals(width);
  Floats inverse_deviation = t.reals(width, 0.5, 2);
  Floats row_means = t.reals(rows);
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

void measure_rows(Trial& t) {
  const Layer a(t);
  t.compare([&] { cpu::measure_rows(a.tile); },
            [&] {
              for (Index r = 0; r < a.rows; ++r) {
                std::vector<double> row(a.width);
                for (Index i = 0; i < a.width; ++i) row[i] = a.after_batch_norm(r, i);
                a.row_means[r] = sum_over(a.width, [&](Index i) { return row[i]; }) / a.width;
                a.row_factors[r] = normalize(row);
              }
            });
}

void activate_rows(Trial& t) {
  const Layer a(t);
  t.compare([&] { cpu::activate_rows(a.tile, a.result); },
            [&] {
              for_each_of(a.rows, a.width,
                          [&](Index r, Index i) { a.result(r, i) = a.slope(r, i) * a.after_norms(r, i); });
            });
}

void pull_back_activation(Trial& t) {
  Layer a(t);
  const Floats incoming = rows_of(t, a.rows, a.width);
  t.compare([&] { cpu::pull_back_activation(a.tile, incoming, a.gradient, a.sums()); },
            [&] {
              for_each_of(a.rows, a.width,
                          [&](Index r, Index i) { a.gradient(r, i) = a.slope(r, i) * incoming(r, i); });
              for (Index r = 0; a.tile.has_layer_norm && r < a.rows; ++r) {
                std::vector<double> normalized(a.width);
                for (Index i = 0; i < a.width; ++i) normalized[i] = a.after_norms(r, i);
                normalize_backward(normalized, a.row_factors[r], a.gradient.row(r, a.width));
              }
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

void list_active_units(Trial& t) {
  const Index n = t.size(128, 300);
  const Floats values = t.reals(round_up(n, panel_width));
  const auto units = t.zeros<int>(round_up(n, cpu::vector_slack));
  const Floats outputs = t.zeros(round_up(n, cpu::vector_slack));
  const auto found = t.zeros<Index>(1);
  t.compare([&] { *found.data = cpu::list_active_units(values, n, units, outputs); },
            [&] {
              units.ignore();
              outputs.ignore();
              for (Index i = 0; i < n; ++i) {
                if (values[i] <= 0) continue;
                units[found.at(0)] = i;
                outputs[found.at(0)] = values[i];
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
          {"measure_rows", measure_rows},
          {"activate_rows", activate_rows},
          {"pull_back_activation", pull_back_activation},
          {"pull_back_batch_norm", pull_back_batch_norm},
          {"list_active_units", list_active_units},
          {"measure_columns", measure_columns},
          {"rescale_columns", rescale_columns},
          {"sum_column_gradients", sum_column_gradients},
          {"pull_back_columns", pull_back_columns}};
}

}  // namespace syncyte::test::on_cpu
