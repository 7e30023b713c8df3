// The element-wise kernels: links, the likelihood and Adam.
#include "engine/cpu/kernels/likelihood.hpp"
#include "engine/cpu/kernels/proteins.hpp"
#include "kernels/cpu/trials.hpp"
#include "optimizer/adam.hpp"

namespace syncyte::test::on_cpu {
namespace {

void log_one_plus_each(Trial& t) {
  const Index n = t.size(4096, 100);
  const Floats in = t.reals(n, 0, t.maybe(true) ? 100 : 1e-6);
  const Floats out = t.reals(n);
  t.compare([&] { cpu::log_one_plus_each(in, out, n); },
            [&] { for_each_of(1, n, [&](Index, Index i) { out[i] = std::log1p(in[i]); }); }, 1e-6);
}

void each_in_place(Trial& t, void (*kernel)(float*, Index), double (*twin)(double), double least,
                   double most) {
  const Index n = t.size(4096, 100);
  const Floats values = t.reals(n + cpu::vector_slack, least, most);
  t.compare([&] { kernel(values, n); },
            [&] {
              for (Index i = 0; i < std::ssize(values.twin); ++i)
                values[i] = i < n ? twin(values[i]) : anything;
            },
            1e-6);
}

void exp_each(Trial& t) {
  const auto middle = static_cast<double>(t.choose(0, -80, 80));
  each_in_place(t, cpu::exp_each, [](double x) { return std::exp(x); }, middle - 1, middle + 1);
}

void log_each(Trial& t) {
  const double scale = std::pow(10, t.choose(0, -30, 30));
  each_in_place(t, cpu::log_each, [](double x) { return std::log(x); }, scale / 10, scale * 10);
}

void theta_row(Trial& t) {
  const Floats log_theta = tile_of(t, 1);
  const Floats theta = t.maybe(false) ? log_theta : tile_of(t, 1);
  const Floats inverse = tile_of(t, 1);
  t.compare([&] { cpu::theta_row(log_theta, theta, inverse); },
            [&] {
              for (Index i = 0; i < panel_width; ++i) {
                theta[i] = std::exp(log_theta[i]);
                inverse[i] = 1 / (theta[i] + likelihood_epsilon);
              }
            });
}

void exponentiate_rows(Trial& t) {
  const Index cells = some_cells(t);
  const Index genes = t.size(panel_width, panel_width);
  const Floats tile = tile_of(t, cells, -9, 9);
  const Floats maxima = t.reals(cells);
  const Floats sums = t.reals(cells);
  t.compare([&] { cpu::exponentiate_rows(tile, cells, genes, maxima, sums); },
            [&] {
              for (Index c = 0; c < cells; ++c) {
                maxima[c] = std::ranges::max(tile.row(c, genes));
                sums[c] = sum_over(panel_width, [&](Index g) {
                  return tile(c, g) = g < genes ? std::exp(tile(c, g) - maxima[c]) : 0;
                });
              }
            });
}

void softplus_rows(Trial& t) {
  const Index cells = some_cells(t);
  const Index genes = t.size(panel_width, panel_width);
  const Floats tile = tile_of(t, cells, -20, 20);
  const Floats scales = t.reals(cells, 1, 100);
  const Floats slopes = tile_of(t, cells);
  t.compare([&] { cpu::softplus_rows(tile, scales, cells, genes, slopes); },
            [&] {
              for_each_of(cells, panel_width, [&](Index c, Index g) {
                double& x = tile(c, g);
                slopes(c, g) = slope_by(x, [&] { return std::log(softplus_of(x)); });
                x = g < genes ? scales[c] * softplus_of(x) : 0;
              });
            });
}

struct TwoTiles {
  explicit TwoTiles(Trial& t)
      : cells(some_cells(t)), tile(tile_of(t, cells)), by_row(t.reals(cells)), out(tile_of(t, cells)) {}

  template <class Visit>
  auto twin(Visit visit) const {
    return [this, visit] { for_each_of(cells, panel_width, visit); };
  }

  Index cells;
  Floats tile;
  Floats by_row;
  Floats out;
};

void scale_rows(Trial& t) {
  const TwoTiles a(t);
  t.compare([&] { cpu::scale_rows(a.tile, a.by_row, a.cells, a.out); },
            a.twin([&](Index c, Index g) { a.out(c, g) = a.by_row[c] * a.tile(c, g); }));
}

void add_row_sums(Trial& t) {
  const TwoTiles a(t);
  t.compare([&] { cpu::add_row_sums(a.tile, a.cells, a.by_row); },
            a.twin([&](Index c, Index g) { a.by_row[c] += a.tile(c, g); }));
}

void subtract_scaled_rows(Trial& t) {
  const TwoTiles a(t);
  t.compare([&] { cpu::subtract_scaled_rows(a.tile, a.by_row, a.cells, a.out); },
            a.twin([&](Index c, Index g) { a.out(c, g) -= a.by_row[c] * a.tile(c, g); }));
}

void multiply_tiles(Trial& t) {
  const TwoTiles a(t);
  t.compare([&] { cpu::multiply_tiles(a.out, a.tile, a.cells); },
            a.twin([&](Index c, Index g) { a.out(c, g) *= a.tile(c, g); }));
}

void likelihood_and_gradients(Trial& t) {
  const Likelihood likelihood = some_likelihood(t);
  const Index cells = some_cells(t);
  const Index theta_rows = t.size(1, 4);
  const SparseCountRows counts(t, panel_width, cells, cells);
  const Floats mu = tile_of(t, cells, 0.01, 5);
  const Floats pi = tile_of(t, cells, -6, 6);
  const auto theta_row_of_cell = t.wholes(cells, 0, theta_rows - 1);
  const Floats theta = tile_of(t, theta_rows, 0.05, 20);
  const Floats inverse = tile_of(t, theta_rows);
  for (Index i = 0; i < theta_rows * panel_width; ++i) inverse[i] = 1 / (theta[i] + likelihood_epsilon);
  const Floats of_theta = tile_of(t, theta_rows);
  const auto total = t.zeros<double>(1);
  const float scale = 0.5F;
  const cpu::LikelihoodTile tile{likelihood,        scale, cells,   view_of(counts), mu, pi,
                                 theta_row_of_cell, theta, inverse, of_theta};
  cpu::NonzeroScratch scratch;
  t.compare([&] { *total.data = cpu::likelihood_and_gradients(tile, scratch); },
            [&] {
              for (Index g = 0; g < panel_width; ++g) {
                const std::vector<double> x = counts.dense_row(g, cells);
                for (Index c = 0; c < cells; ++c) {
                  const Index row = theta_row_of_cell.at(c);
                  const CountFit fit =
                      fit_of(likelihood, x[c], std::log(mu(c, g)), std::log(theta(row, g)), pi(c, g));
                  total[0] += fit.log_likelihood;
                  mu(c, g) = scale * fit.by_log_mu;
                  of_theta(row, g) += scale * fit.by_log_theta;
                  if (likelihood == Likelihood::zinb) pi(c, g) = scale * fit.by_pi;
                }
              }
            });
}

void adam(Trial& t) {
  const Index rows = t.size(256, 9);
  const Index n = rows * panel_width;
  const PlainAdam plain{t.size(10, 1000)};
  const Floats gradient = t.reals(n);
  const Floats weights = t.reals(n);
  const Floats first = t.reals(n);
  const Floats second = t.reals(n, 0, 2);
  const auto frozen = t.wholes<std::uint8_t>(rows, 0, t.maybe(false) ? 1 : 0);
  const AdamStep step{
      .weights = weights,
      .first_moments = first,
      .second_moments = second,
      .rule = AdamRule::at(plain.number, PlainAdam::rate, PlainAdam::decay, PlainAdam::epsilon),
      .gradient_scale = 0.5F,
      .frozen_rows = std::span(frozen.data, rows)};
  t.compare([&] { step.apply(0, std::span(gradient.data, n)); },
            [&] {
              for (Index i = 0; i < n; ++i) {
                if (frozen[i / panel_width] == 0)
                  plain.update(0.5 * gradient[i], weights[i], first[i], second[i]);
              }
            });
}

void score_proteins(Trial& t) {
  const Index n = t.size(200, 70);
  const Floats counts = protein_counts(t, n);
  const Floats noise = t.reals(n);
  const auto sums = t.reals<double>(2);
  cpu::ProteinRun run{.size = n, .counts = counts, .noise = noise, .scale = 0.5F};
  ByProteinInput<Floats> inputs;
  const Floats gradients = t.table(protein_input::count, n, n);
  for (int i = 0; i < protein_input::count; ++i) {
    run.inputs[i] = inputs[i] = t.reals(n, -1, 2);
    run.gradients[i] = gradients.data + i * n;
  }
  t.compare([&] { cpu::score_proteins(run, *reinterpret_cast<cpu::ProteinSums*>(sums.data)); },
            [&] {
              for (Index p = 0; p < n; ++p) {
                ByProteinInput<double> own{};
                for (int i = 0; i < protein_input::count; ++i) own[i] = inputs[i][p];
                const ProteinFit fit = fit_of_protein(counts[p], noise[p], own);
                sums[0] += fit.reconstruction;
                sums[1] += fit.kl;
                for (int i = 0; i < protein_input::count; ++i) gradients(i, p) = run.scale * fit.gradients[i];
              }
            },
            1e-4);
}

}  // namespace

KernelTrials link_trials() {
  return {{"score_proteins", score_proteins},
          {"log_one_plus_each", log_one_plus_each},
          {"exp_each", exp_each},
          {"log_each", log_each},
          {"theta_row", theta_row},
          {"exponentiate_rows", exponentiate_rows},
          {"softplus_rows", softplus_rows},
          {"scale_rows", scale_rows},
          {"add_row_sums", add_row_sums},
          {"subtract_scaled_rows", subtract_scaled_rows},
          {"multiply_tiles", multiply_tiles},
          {"likelihood_and_gradients", likelihood_and_gradients},
          {"adam", adam}};
}

}  // namespace syncyte::test::on_cpu
