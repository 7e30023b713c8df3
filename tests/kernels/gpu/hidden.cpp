// A hidden layer, after its linear map.
#include "kernels/gpu/trials.hpp"

namespace syncyte::test::on_gpu {
namespace {

struct Hidden {
  Trial& t;
  Pass pass = Pass(t, t.maybe(false), t.size(1, 2));
  Index width = t.choose(128, 5, 140);
  bool has_batch_norm = t.maybe(true);
  bool has_layer_norm = t.maybe(false);
  bool rectifies = t.choose(1, 0, 3) > 0;
  float dropout_rate = rectifies && t.maybe(true) ? 0.25F : 0;
  Index n_one_hots = t.choose(1, 0, 2);
  Facts facts{t, pass.size};
  const int* one_hots = t.constants<int>(std::array<int, 4>{1, 0, 0, Facts::categories});
  Floats category_weights = grid_of(t, 2 * Facts::categories, width);
  Floats bias = grid_of(t, 1, width);
  Floats linear = grid_of(t, pass.size, width);
  Floats affine = grid_of(t, 2, width);
  Floats running = t.reals(2 * width, 0.5, 2);
  Floats statistics = grid_of(t, pass.rows.blocks, 2 * width);
  Floats inverse_deviations = grid_of(t, pass.rows.blocks, width, 0.5, 2);
  Floats normalized = grid_of(t, pass.size, width);
  Floats row_factors = t.reals(pass.size, 0.5, 2);
  Floats output = grid_of(t, pass.size, width);

  cuda::HiddenJob job() const {
    return {static_cast<int>(width),
            {facts.codes, Facts::n_codes, one_hots, static_cast<int>(n_one_hots), category_weights},
            bias,
            linear,
            has_batch_norm ? cuda::Grid(affine) : cuda::Grid(),
            running,
            statistics,
            inverse_deviations,
            has_layer_norm ? cuda::Grid(normalized) : cuda::Grid(),
            row_factors,
            dropout_rate,
            1,
            output,
            rectifies};
  }

  double whole(Index r, Index i) const {
    return linear(r, i) + bias[i] + (n_one_hots > 0 ? category_weights(facts.code(r, 1), i) : 0) +
           (n_one_hots > 1 ? category_weights(Facts::categories + facts.code(r, 0), i) : 0);
  }

  void standardize(Index block, Index i) const {
    const Index first = block * pass.rows.block_rows;
    const Index n = pass.live_rows(block);
    double mean = running[i];
    double variance = running[width + i];
    if (pass.rows.is_training) {
      mean = sum_over(n, [&](Index r) { return whole(first + r, i); }) / n;
      variance = sum_over(n, [&](Index r) { return square(whole(first + r, i) - mean); }) / n;
      const double weight = pass.rows.has_labelled ? 0.5 : 1;
      statistics(block, i) = weight * mean;
      statistics(block, width + i) = weight * variance * n / std::max<Index>(1, n - 1);
    }
    inverse_deviations(block, i) = 1 / std::sqrt(variance + batch_norm_epsilon);
    for (Index r = first; r < first + n; ++r)
      linear(r, i) = (whole(r, i) - mean) * inverse_deviations(block, i);
    for (Index pad = width; pad < inverse_deviations.stride; ++pad) inverse_deviations(block, pad) = anything;
  }

  void finish(Index r) const {
    const std::span<double> y = output.row(r, width);
    if (!pass.is_live(r)) {
      std::ranges::fill(y, 0);
      return;
    }
    for (Index i = 0; i < width; ++i)
      y[i] = has_batch_norm ? affine(0, i) * linear(r, i) + affine(1, i) : whole(r, i);
    if (has_layer_norm) {
      row_factors[r] = normalize(y);
      std::ranges::copy(y, normalized.row(r, width).begin());
    }
    std::vector<float> kept(width, 1);
    if (pass.rows.is_training && dropout_rate > 0) pass.noise(r).dropout(pass.cell(r), 1, dropout_rate, kept);
    for (Index i = 0; rectifies && i < width; ++i) y[i] = std::max(0.0, y[i]) * kept[i];
  }
};

void activate(Trial& t) {
  const Hidden a{t};
  t.compare([&] { cuda::activate(stream(), a.pass.rows, a.job()); },
            [&] {
              if (a.has_batch_norm)
                for_each_of(a.pass.rows.blocks, a.width,
                            [&](Index block, Index i) { a.standardize(block, i); });
              for (Index r = 0; r < a.pass.size; ++r) a.finish(r);
            });
}

void activate_backward(Trial& t) {
  const Hidden a{t};
  const cuda::PassRows& rows = a.pass.rows;
  const Floats g = grid_of(t, a.pass.size, a.width);
  const Floats of_affine = t.table(rows.blocks, 0, 2 * a.affine.stride);
  for_each_of(a.pass.size, a.width, [&](Index r, Index i) {
    if (!a.pass.is_live(r)) (a.rectifies ? a.output : g)(r, i) = 0;
  });
  const auto through_batch_norm = [&](Index block, Index i) {
    const Index first = block * rows.block_rows;
    const Index n = a.pass.live_rows(block);
    const double of_scale = sum_over(n, [&](Index r) { return g(first + r, i) * a.linear(first + r, i); });
    const double of_shift = sum_over(n, [&](Index r) { return g(first + r, i); });
    of_affine(block, i) = of_scale;
    of_affine(block, a.affine.stride + i) = of_shift;
    for (Index r = first; r < first + n; ++r) {
      if (rows.is_training) g(r, i) -= (of_shift + a.linear(r, i) * of_scale) / n;
      g(r, i) *= a.affine(0, i) * a.inverse_deviations(block, i);
    }
  };
  t.compare([&] { cuda::activate_backward(stream(), rows, a.job(), g, of_affine); },
            [&] {
              const double boost = rows.is_training ? 1 / (1.0 - a.dropout_rate) : 1;
              if (a.rectifies)
                for_each_of(a.pass.size, a.width,
                            [&](Index r, Index i) { g(r, i) *= a.output(r, i) > 0 ? boost : 0; });
              for (Index r = 0; a.has_layer_norm && r < a.pass.size; ++r)
                normalize_backward(a.normalized.row(r, a.width), a.row_factors[r], g.row(r, a.width));
              if (a.has_batch_norm) for_each_of(rows.blocks, a.width, through_batch_norm);
            });
}

}  // namespace

KernelTrials hidden_trials() {
  return {{"activate", activate}, {"activate_backward", activate_backward}};
}

}  // namespace syncyte::test::on_gpu
