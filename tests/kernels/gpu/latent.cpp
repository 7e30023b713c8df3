// The latent space, the latent library size and scANVI's classes.
#include <numbers>

#include "kernels/gpu/trials.hpp"

namespace syncyte::test::on_gpu {
namespace {

struct Map {
  Trial& t;
  Index rows;
  Index inputs;
  Index outputs;
  bool has_bias = t.maybe(true);
  Floats weights = grid_of(t, inputs, outputs, -0.2, 0.2);
  Floats bias = grid_of(t, 1, outputs);
  Floats in = grid_of(t, rows, inputs);
  Floats out = grid_of(t, rows, outputs);
  Floats in_gradient = grid_of(t, rows, inputs);
  Floats out_gradient = grid_of(t, rows, outputs);

  cuda::SmallMap view() const {
    return {weights,
            has_bias ? bias.data : nullptr,
            static_cast<int>(inputs),
            static_cast<int>(outputs),
            in,
            out,
            in_gradient,
            out_gradient};
  }
  void forward(Index r) const {
    for (Index j = 0; j < outputs; ++j)
      out(r, j) =
          (has_bias ? bias[j] : 0) + sum_over(inputs, [&](Index i) { return in(r, i) * weights(i, j); });
  }
  void backward(Index r) const {
    for (Index i = 0; i < inputs; ++i)
      in_gradient(r, i) = sum_over(outputs, [&](Index j) { return out_gradient(r, j) * weights(i, j); });
  }
};

// A head's outputs as normal distributions.
struct Posteriors {
  Trial& t;
  Index rows;
  Index n;
  VarActivation activation = t.maybe(true) ? VarActivation::exp : VarActivation::softplus;
  Map head{t, rows, t.size(128, 70), 2 * n};

  double mean(Index r, Index i) const { return head.out(r, i); }
  double variance(Index r, Index i) const {
    const double raw = head.out(r, n + i);
    return (activation == VarActivation::exp ? std::exp(raw) : softplus_of(raw)) + variance_floor;
  }
  double draw(Index r, Index i, double noise) const { return mean(r, i) + std::sqrt(variance(r, i)) * noise; }
  double kl(Index r, Index i, double prior_mean = 0, double prior_variance = 1) const {
    const double ratio = variance(r, i) / prior_variance;
    return (square(mean(r, i) - prior_mean) / prior_variance + ratio - 1 - std::log(ratio)) / 2;
  }
  template <class Loss>
  void differentiate(Index r, Index i, bool is_live, const Loss& loss) const {
    for (const Index j : {i, n + i}) head.out_gradient(r, j) = is_live ? slope_by(head.out(r, j), loss) : 0;
  }
};

struct Latent {
  Trial& t;
  Pass pass;
  Index n = t.size(10, 40);
  Facts facts{t, pass.size};
  Posteriors q{t, pass.size, n};
  Map next{t, pass.size, n + facts.n_features, t.size(128, 70)};
  Floats kl = t.reals(pass.size);
  bool has_kl_weights = t.maybe(false);
  Floats kl_weights = t.reals(pass.size, 0, 1);

  cuda::LatentJob job() const {
    return {static_cast<int>(n),
            q.activation,
            q.head.view(),
            next.view(),
            facts.view(),
            kl,
            has_kl_weights ? kl_weights.data : nullptr};
  }
  double noise(Index r, Index i) const { return pass.noise(r).latent_at(pass.cell(r), i); }
  void enter_next(Index r) const {
    for (Index j = 0; j < facts.n_features; ++j) next.in(r, n + j) = facts.feature(r, j);
    next.forward(r);
  }
};

template <class Visit>
auto by_row(Index rows, Visit visit) {
  return [=] { for_each_of(rows, 1, [&](Index r, Index) { visit(r); }); };
}

void map_rows(Trial& t) {
  const Map map{t, t.size(128, 9), t.size(128, 70), t.size(20, 70)};
  t.compare([&] { cuda::map_rows(stream(), map.rows, map.view()); },
            by_row(map.rows, [&](Index r) { map.forward(r); }));
}

void map_rows_backward(Trial& t) {
  const Map map{t, t.size(128, 9), t.size(128, 70), t.size(20, 70)};
  t.compare([&] { cuda::map_rows_backward(stream(), map.rows, map.view()); },
            by_row(map.rows, [&](Index r) { map.backward(r); }));
}

void cross_latent(Trial& t) {
  const Latent a{t, Pass(t, t.maybe(false), t.size(1, 2))};
  t.compare([&] { cuda::cross_latent(stream(), a.pass.rows, a.job()); }, by_row(a.pass.size, [&](Index r) {
              a.q.head.forward(r);
              if (r >= a.pass.rows.unlabelled().size()) return;
              const double live = a.pass.is_live(r) ? 1 : 0;
              for (Index i = 0; i < a.n; ++i) a.next.in(r, i) = live * a.q.draw(r, i, a.noise(r, i));
              a.kl[r] = live * sum_over(a.n, [&](Index i) { return a.q.kl(r, i); });
              a.enter_next(r);
            }));
}

void cross_latent_backward(Trial& t) {
  const Latent a{t, Pass(t, false, t.size(1, 2))};
  t.compare(
      [&] { cuda::cross_latent_backward(stream(), a.pass.rows, a.job()); }, by_row(a.pass.size, [&](Index r) {
        const double weight =
            a.pass.header.kl_weight * a.pass.header.loss_scale * (a.has_kl_weights ? a.kl_weights[r] : 1);
        a.next.backward(r);
        for (Index i = 0; i < a.n; ++i) {
          a.q.differentiate(r, i, a.pass.is_live(r), [&] {
            return a.next.in_gradient(r, i) * a.q.draw(r, i, a.noise(r, i)) + weight * a.q.kl(r, i);
          });
        }
        a.q.head.backward(r);
      }));
}

void write_posteriors(Trial& t) {
  const Latent a{t, Pass(t)};
  const Floats out = t.table(2 * a.pass.size, a.n, a.n);
  t.compare([&] { cuda::write_posteriors(stream(), a.pass.size, a.job(), out); },
            by_row(a.pass.size, [&](Index r) {
              a.q.head.forward(r);
              for (Index i = 0; i < a.n; ++i) {
                out(r, i) = a.q.mean(r, i);
                out(a.pass.size + r, i) = a.q.variance(r, i);
              }
            }));
}

void leave_latent(Trial& t) {
  const Latent a{t, Pass(t)};
  const Floats z = t.table(a.pass.size, a.n, a.n);
  t.compare([&] { cuda::leave_latent(stream(), a.pass.size, a.job(), z); }, by_row(a.pass.size, [&](Index r) {
              for (Index i = 0; i < a.n; ++i) a.next.in(r, i) = z(r, i);
              a.enter_next(r);
            }));
}

struct Library {
  Trial& t;
  Pass pass = Pass(t);
  Facts facts{t, pass.size};
  Posteriors q{t, pass.size, 1};
  Floats prior_means = t.reals(Facts::categories);
  Floats prior_variances = t.reals(Facts::categories, 0.5, 2);
  bool has_kl_weight = t.maybe(false);
  Floats observed = t.reals(pass.size, 1, 100);
  Floats sizes = t.reals(pass.size);
  Floats kls = t.reals(pass.size);
  Floats log_gradients = t.reals(pass.size);

  cuda::LibraryJob job() const {
    return {q.activation,  q.head.view(), facts.view(), prior_means, prior_variances,
            has_kl_weight, observed,      sizes,        kls,         log_gradients};
  }
  double log_size(Index r) const { return q.draw(r, 0, pass.noise(r).library(pass.cell(r))); }
  double kl(Index r) const { return q.kl(r, 0, prior_means[facts.code(r)], prior_variances[facts.code(r)]); }
};

void draw_library(Trial& t) {
  const Library a{t};
  t.compare([&] { cuda::draw_library(stream(), a.pass.rows, a.job()); }, by_row(a.pass.size, [&](Index r) {
              a.q.head.forward(r);
              a.sizes[r] = a.pass.is_live(r) ? std::exp(a.log_size(r)) : 0;
              a.kls[r] = a.pass.is_live(r) ? a.kl(r) : 0;
            }));
}

void draw_library_backward(Trial& t) {
  const Library a{t};
  const double weight = a.pass.header.loss_scale * (a.has_kl_weight ? a.pass.header.kl_weight : 1);
  t.compare([&] { cuda::draw_library_backward(stream(), a.pass.rows, a.job()); },
            by_row(a.pass.size, [&](Index r) {
              a.q.differentiate(r, 0, a.pass.is_live(r),
                                [&] { return a.log_gradients[r] * a.log_size(r) + weight * a.kl(r); });
              a.q.head.backward(r);
            }));
}

double log_normal_density(double x, double mean, double variance) {
  return -(square(x - mean) / variance + std::log(2 * std::numbers::pi * variance)) / 2;
}

struct Classes {
  Trial& t;
  Latent z{t, Pass(t, true)};
  Index n = t.choose(10, 2, Facts::categories + 33);
  Index rows = z.pass.size;
  Index cells = rows / 2;
  Array<int> labels = t.wholes(rows * Facts::n_codes, 0, n - 1);
  Floats input = grid_of(t, rows, z.n);
  Floats input_gradient = grid_of(t, rows, z.n);
  Floats logits = grid_of(t, rows, n);
  Floats logit_gradient = grid_of(t, rows, n);
  Floats u_input = grid_of(t, cells* n, z.n);
  Floats u_input_gradient = grid_of(t, cells* n, z.n);
  Floats u_kl = t.reals(cells * n, 0, 3);
  Floats prior = grid_of(t, cells* n, 2 * z.n, -1, 1);
  Floats prior_gradient = grid_of(t, cells* n, 2 * z.n);
  Floats probabilities = t.reals(cells * n);
  Floats reconstruction = t.reals(cells);
  Floats tallies = t.table(cells, 3, 3);

  cuda::ClassJob job() const {
    return {
        static_cast<int>(n), z.job(), labels,           Facts::n_codes, input, input_gradient, logits,
        logit_gradient,      u_input, u_input_gradient, u_kl,           prior, prior_gradient, probabilities,
        reconstruction,      tallies};
  }
  double log_p(Index r, Index c) const {
    return logits(r, c) - std::log(sum_over(n, [&](Index k) { return std::exp(logits(r, k)); }));
  }
  double log_q(Index r, Index i) const {
    return log_normal_density(z.q.draw(r, i, z.noise(r, i)), z.q.mean(r, i), z.q.variance(r, i));
  }

  void classify(Index r) const {
    const Index block = r / z.pass.rows.block_rows;
    const double share =
        z.pass.is_live(r) ? z.pass.live[block - z.pass.rows.blocks / 2] / z.pass.live[block] : 0;
    const Index label = labels.at(r * Facts::n_codes);
    const double weight = share * z.pass.header.classification_ratio * z.pass.header.loss_scale;
    for (Index c = 0; c < n; ++c)
      logit_gradient(r, c) = weight * slope_by(logits(r, c), [&] { return -log_p(r, label); });
    tallies(r - cells, 0) = share;
    tallies(r - cells, 1) = -share * log_p(r, label);
    tallies(r - cells, 2) = logits(r, label) == std::ranges::max(logits.row(r, n)) ? share : 0;
  }

  void mix(Index r) const {
    const double weight = z.pass.is_live(r) ? z.pass.header.loss_scale : 0;
    std::vector<double> surprises(n);
    for_each_of(n, z.n, [&](Index c, Index i) {
      const Index row = r * n + c;
      const auto surprise = [&] {
        return -log_normal_density(z.next.in(r, i), prior(row, i), std::exp(prior(row, z.n + i)));
      };
      surprises[c] += surprise();
      for (const Index j : {i, z.n + i})
        prior_gradient(row, j) = weight * std::exp(log_p(r, c)) * slope_by(prior(row, j), surprise);
    });
    const auto expected = [&](const auto& term) {
      return sum_over(n, [&](Index c) { return std::exp(log_p(r, c)) * term(c); });
    };
    const auto surprise = [&] { return expected([&](Index c) { return surprises[c]; }); };
    const auto kl = [&] {
      return expected([&](Index c) { return u_kl[r * n + c] + log_p(r, c) + std::log(n); });
    };
    for (Index c = 0; c < n; ++c)
      logit_gradient(r, c) =
          weight * slope_by(logits(r, c), [&] { return surprise() + z.pass.header.kl_weight * kl(); });
    if (!z.pass.is_live(r)) return;
    for (Index c = 0; c < n; ++c) probabilities[r * n + c] = std::exp(log_p(r, c));
    reconstruction[r] += surprise() + sum_over(z.n, [&](Index i) { return log_q(r, i); });
    z.kl[r] = kl();
  }
};

void spread_latent(Trial& t) {
  const Classes a{t};
  t.compare([&] { cuda::spread_latent(stream(), a.z.pass.rows, a.job()); },
            [&] {
              for_each_of(a.rows, a.z.n, [&](Index r, Index i) {
                a.input(r, i) = r < a.cells ? a.z.next.in(r, i) : a.z.q.mean(r, i);
                for (Index c = 0; r < a.cells && c < a.n; ++c) a.u_input(r * a.n + c, i) = a.input(r, i);
              });
            });
}

void mix_classes(Trial& t) {
  const Classes a{t};
  t.compare([&] { cuda::mix_classes(stream(), a.z.pass.rows, a.job()); },
            by_row(a.rows, [&](Index r) { r < a.cells ? a.mix(r) : a.classify(r); }), 1e-4);
}

void collect_latent_gradient(Trial& t) {
  const Classes a{t};
  const Latent& z = a.z;
  t.compare([&] { cuda::collect_latent_gradient(stream(), z.pass.rows, a.job()); },
            [&] {
              for_each_of(a.rows, z.n, [&](Index r, Index i) {
                z.q.differentiate(r, i, z.pass.is_live(r), [&] {
                  if (r >= a.cells) return a.input_gradient(r, i) * z.q.mean(r, i);
                  const double of_z =
                      a.input_gradient(r, i) + z.next.in_gradient(r, i) + sum_over(a.n, [&](Index c) {
                        return a.u_input_gradient(r * a.n + c, i) - a.prior_gradient(r * a.n + c, i);
                      });
                  return of_z * z.q.draw(r, i, z.noise(r, i)) + z.pass.header.loss_scale * a.log_q(r, i);
                });
              });
            });
}

}  // namespace

KernelTrials latent_trials() {
  return {{"map_rows", map_rows},
          {"map_rows_backward", map_rows_backward},
          {"cross_latent", cross_latent},
          {"cross_latent_backward", cross_latent_backward},
          {"write_posteriors", write_posteriors},
          {"leave_latent", leave_latent},
          {"draw_library", draw_library},
          {"draw_library_backward", draw_library_backward},
          {"spread_latent", spread_latent},
          {"mix_classes", mix_classes},
          {"collect_latent_gradient", collect_latent_gradient}};
}

}  // namespace syncyte::test::on_gpu
