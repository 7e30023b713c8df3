#pragma once

#include <algorithm>
#include <array>
#include <numbers>
#include <numeric>
#include <utility>

#include "engine/protein_inputs.hpp"
#include "kernels/trial.hpp"
#include "network/model_options.hpp"

// The mathematics that the twins of both engines share, as a textbook gives it.
namespace syncyte::test {

template <class Term>
double sum_over(Index n, const Term& term) {
  double sum = 0;
  for (Index i = 0; i < n; ++i) sum += term(i);
  return sum;
}

template <class Visit>
void for_each_of(Index rows, Index columns, const Visit& visit) {
  for (Index r = 0; r < rows; ++r) {
    for (Index c = 0; c < columns; ++c) visit(r, c);
  }
}

// The derivative of `function` by `x`, which it reads, as a central difference.
template <class Function>
double slope_by(double& x, const Function& function) {
  constexpr double step = 1e-5;
  const double start = std::exchange(x, x + step);
  const double above = function();
  x = start - step;
  const double below = function();
  x = start;
  return (above - below) / (2 * step);
}

inline double square(double x) {
  return x * x;
}
inline double softplus_of(double x) {
  return std::log1p(std::exp(x));
}

struct CountFit {
  double log_likelihood;
  double by_log_mu;  // these three are the gradients of minus that
  double by_log_theta;
  double by_pi;
};

inline CountFit fit_of(Likelihood likelihood, double x, double log_mu, double log_theta, double pi) {
  const auto loss = [&] {
    const double mu = std::exp(log_mu);
    const double theta = std::exp(log_theta);
    if (likelihood == Likelihood::poisson) return mu - x * log_mu + std::lgamma(x + 1);
    // As in scvi-tools, each logarithm's argument has an epsilon added.
    const auto log_of = [](double value) { return std::log(value + likelihood_epsilon); };
    const double nb = theta * (log_of(theta) - log_of(theta + mu)) + x * (log_of(mu) - log_of(theta + mu)) +
                      std::lgamma(x + theta) - std::lgamma(theta) - std::lgamma(x + 1);
    if (likelihood == Likelihood::nb) return -nb;
    return softplus_of(pi) - (x > 0 ? nb : std::log(std::exp(pi) + std::exp(nb)));
  };
  return {-loss(), slope_by(log_mu, loss), slope_by(log_theta, loss), slope_by(pi, loss)};
}

// totalVI's terms for one protein in one cell. A negative count was not measured.
struct ProteinFit {
  double reconstruction = 0;
  double kl = 0;
  ByProteinInput<double> gradients{};  // of their sum
};

inline ProteinFit fit_of_protein(double count, double noise, ByProteinInput<double> inputs) {
  const auto terms = [&] {
    const auto [background, spread, fold, mixing, log_theta, log_efficiency, prior_mean, prior_log_scale] =
        inputs;
    const double is_background = 1 / (1 + std::exp(-mixing));
    const double of_efficiency =
        log_efficiency + square(log_efficiency) / 2 + std::log(2 * std::numbers::pi) / 2;
    ProteinFit fit{.kl = of_efficiency - background_preference * std::log(is_background)};
    if (count < 0) return fit;
    const double deviation = softplus_of(spread);
    const double log_mu = background + deviation * noise + log_efficiency;
    const double of_back =
        fit_of(Likelihood::nb, count, log_mu, log_theta, 0).log_likelihood + std::log(is_background);
    const double of_fore =
        fit_of(Likelihood::nb, count, log_mu + std::log1p(std::max(0.0, fold)), log_theta, 0).log_likelihood +
        std::log1p(-is_background);
    fit.reconstruction = -std::max(of_back, of_fore) - softplus_of(-std::abs(of_back - of_fore));
    fit.kl += prior_log_scale - std::log(deviation) - 0.5 +
              (square(deviation) + square(background - prior_mean)) / (2 * std::exp(2 * prior_log_scale));
    return fit;
  };
  ProteinFit fit = terms();
  for (std::size_t i = 0; i < inputs.size(); ++i)
    fit.gradients[i] = slope_by(inputs[i], [&] { return terms().reconstruction + terms().kl; });
  return fit;
}

// A fifth were not measured.
inline Floats protein_counts(Trial& t, Index n) {
  const Floats counts = t.zeros(n);
  for (double& count : counts.twin) count = t.whole(0, 4) == 0 ? -1 : std::floor(std::exp(t.real(0, 5))) - 1;
  return counts;
}

inline Likelihood some_likelihood(Trial& t) {
  return std::array{Likelihood::zinb, Likelihood::nb, Likelihood::poisson}[t.choose(0, 0, 2)];
}

// Layer norm, in place. Returns one over the deviation.
inline double normalize(std::span<double> x) {
  const Index n = std::ssize(x);
  const double mean = sum_over(n, [&](Index i) { return x[i]; }) / n;
  const double variance = sum_over(n, [&](Index i) { return square(x[i] - mean); }) / n;
  const double factor = 1 / std::sqrt(variance + layer_norm_epsilon);
  for (double& value : x) value = (value - mean) * factor;
  return factor;
}

inline void normalize_backward(std::span<const double> y, double factor, std::span<double> g) {
  const Index n = std::ssize(y);
  const double mean = sum_over(n, [&](Index i) { return g[i]; }) / n;
  const double dot = sum_over(n, [&](Index i) { return g[i] * y[i]; }) / n;
  for (Index i = 0; i < n; ++i) g[i] = factor * (g[i] - mean - y[i] * dot);
}

// As torch.optim.Adam, at scvi-tools' settings but for a larger step and decay.
struct PlainAdam {
  static constexpr double rate = 0.1;
  static constexpr double decay = 0.01;
  static constexpr double epsilon = 0.01;
  Index number;

  void update(double gradient, double& weight, double& first, double& second) const {
    gradient += decay * weight;
    first = 0.9 * first + 0.1 * gradient;
    second = 0.999 * second + 0.001 * gradient * gradient;
    weight -= rate * first / (1 - std::pow(0.9, number)) /
              (std::sqrt(second / (1 - std::pow(0.999, number))) + epsilon);
  }
};

// Random counts. Most are 1, and a few are large or not whole.
struct SparseCountRows {
  // Each row has room for `room` entries.
  SparseCountRows(Trial& t, Index rows, Index columns, Index row_room)
      : room(row_room),
        begin(t.zeros<int>(rows)),
        end(t.zeros<int>(rows)),
        index(t.zeros<int>(rows * room)),
        value(t.zeros(rows * room)) {
    const Index percent = t.choose(15, 0, 100);
    for (Index r = 0; r < rows; ++r) {
      begin[r] = end[r] = r * room;
      for (Index c = 0; c < columns; ++c) {
        if (t.whole(0, 99) >= percent) continue;
        const Index kind = t.whole(0, 19);
        index[end.at(r)] = c;
        value[end.at(r)] = kind < 12 ? 1 : kind < 19 ? t.whole(2, 9) : static_cast<float>(t.real(0.1, 60));
        end[r] += 1;
      }
    }
  }

  // With the entry's place and its column.
  template <class Visit>
  void for_row(Index r, const Visit& visit) const {
    for (Index e = begin.at(r); e < end.at(r); ++e) visit(e, index.at(e));
  }

  std::vector<double> dense_row(Index r, Index columns) const {
    std::vector<double> row(columns);
    for_row(r, [&](Index e, Index c) { row[c] = value[e]; });
    return row;
  }

  Index room;
  Array<int> begin;
  Array<int> end;
  Array<int> index;
  Floats value;
};

}  // namespace syncyte::test
