// Most counts are zero, and a zero needs no log-gamma. So the nonzeros are lifted out of the tile, leaving a
// mean of 0, for which a zero count has no loss and no gradient. Then the whole tile is scored as zeros with
// no mask, the nonzeros are scored side by side, and their gradients are put back.
#include "likelihood.hpp"

#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/likelihood.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace syncyte::cpu::HWY_NAMESPACE {
namespace {

// a = ln P(0) under the negative binomial, which every case of the likelihood contains.
struct ZeroTerm {
  Vec minus_a;
  Vec share;  // mu / (theta + mu + epsilon)
  Vec pull;   // minus the derivative of a by ln(mu)
};

HWY_INLINE ZeroTerm zero_term(Vec mu, Vec theta, Vec inverse_theta) {
  const Vec ratio = mu * inverse_theta;
  const Vec inverse = splat(1) / (splat(1) + ratio);
  const Vec share = ratio * inverse;
  return {theta * log_one_plus(ratio, inverse), share, theta * share};
}

// Minus the derivative of a by ln(theta).
HWY_INLINE Vec theta_pull(const ZeroTerm& term, Vec theta, Vec inverse_theta) {
  return hn::NegMulAdd(term.pull, theta * inverse_theta, term.minus_a);
}

double poisson_zeros(const LikelihoodTile& tile) {
  Vec sum = splat(0);
  for (Index i = 0; i < tile.cells * panel_width; i += lanes) {
    const Vec mu = load(tile.mu + i);
    sum += mu;
    store(mu * splat(tile.loss_scale), tile.mu + i);
  }
  return -sum_of_lanes(sum);
}

double nb_zeros(const LikelihoodTile& tile) {
  const Vec scale = splat(tile.loss_scale);
  Vec sum = splat(0);
  for (Index c = 0; c < tile.cells; ++c) {
    float* const mu = tile.mu + c * panel_width;
    const Index row = tile.theta_row_of_cell[c] * panel_width;
    const float* const thetas = tile.theta + row;
    const float* const inverses = tile.inverse_theta + row;
    float* const theta_gradient = tile.log_theta_gradient + row;
    for (Index i = 0; i < panel_width; i += lanes) {
      const Vec theta = load(thetas + i);
      const Vec inverse_theta = load(inverses + i);
      const ZeroTerm term = zero_term(load(mu + i), theta, inverse_theta);
      sum += term.minus_a;
      store(scale * term.pull, mu + i);
      store(hn::MulAdd(scale, theta_pull(term, theta, inverse_theta), load(theta_gradient + i)),
            theta_gradient + i);
    }
  }
  return -sum_of_lanes(sum);
}

// With b = pi - a, the log likelihood of a zero is softplus(-b) - softplus(-pi). A row goes through three
// short loops rather than one long one, so that the processor can overlap more iterations.
double zinb_zeros(const LikelihoodTile& tile) {
  const Vec scale = splat(tile.loss_scale);
  const Vec one = splat(1);
  HWY_ALIGN std::array<float, panel_width> bs;
  HWY_ALIGN std::array<float, panel_width> theta_pulls;
  HWY_ALIGN std::array<float, panel_width> exp_bs;
  HWY_ALIGN std::array<float, panel_width> exp_pis;
  Vec sum = splat(0);
  for (Index c = 0; c < tile.cells; ++c) {
    float* const mu = tile.mu + c * panel_width;
    float* const pis = tile.pi + c * panel_width;
    const Index row = tile.theta_row_of_cell[c] * panel_width;
    const float* const thetas = tile.theta + row;
    const float* const inverses = tile.inverse_theta + row;
    float* const theta_gradient = tile.log_theta_gradient + row;

    for (Index i = 0; i < panel_width; i += lanes) {
      const Vec theta = load(thetas + i);
      const Vec inverse_theta = load(inverses + i);
      const ZeroTerm term = zero_term(load(mu + i), theta, inverse_theta);
      store(load(pis + i) + term.minus_a, &bs[i]);
      store(term.pull, mu + i);
      store(theta_pull(term, theta, inverse_theta), &theta_pulls[i]);
    }
    for (Index i = 0; i < panel_width; i += lanes) {
      store(exp_bounded(hn::Or(load(pis + i), splat(-0.0F))), &exp_pis[i]);
      store(exp_bounded(hn::Or(load(&bs[i]), splat(-0.0F))), &exp_bs[i]);
    }
    // softplus(-x) = ln(1 + exp(-|x|)) - min(x, 0). The logarithms are taken once a row, of products.
    Vec numerator = one;
    Vec denominator = one;
    for (Index i = 0; i < panel_width; i += lanes) {
      const Vec b = load(&bs[i]);
      const Vec pi = load(pis + i);
      const Vec exp_b = load(&exp_bs[i]);
      const Vec exp_pi = load(&exp_pis[i]);
      const Vec total_b = one + exp_b;
      const Vec total_pi = one + exp_pi;
      numerator *= total_b;
      denominator *= total_pi;
      sum += hn::Min(splat(0), pi) - hn::Min(splat(0), b);
      // The chance that the zero is the negative binomial's, after seeing it and before; times the scale.
      const Vec common = scale / (total_b * total_pi);
      const Vec after = hn::IfNegativeThenElse(b, one, exp_b) * total_pi;
      const Vec before = hn::IfNegativeThenElse(pi, one, exp_pi) * total_b;
      store(common * (after - before), pis + i);
      const Vec weight = common * after;
      store(weight * load(mu + i), mu + i);
      store(hn::MulAdd(weight, load(&theta_pulls[i]), load(theta_gradient + i)), theta_gradient + i);
    }
    sum += log_normal(numerator / denominator);
  }
  return sum_of_lanes(sum);
}

// Log-gamma and digamma are moved up by four with their recurrences, to where Stirling's series are exact
// in float. These are the series' tails, in r = 1 / y.
HWY_INLINE Vec log_gamma_tail(Vec r) {
  return r * polynomial(r * r, 1.0F / 12, -1.0F / 360, 1.0F / 1260);
}
HWY_INLINE Vec digamma_tail(Vec r) {
  return r * hn::MulAdd(r, polynomial(r * r, 1.0F / 12, -1.0F / 120, 1.0F / 252), splat(0.5F));
}

// lgamma(x + 1)
HWY_INLINE Vec log_factorial(Vec x) {
  const Vec y = x + splat(5);
  const Vec r = splat(1) / y;
  const Vec steps =
      ((x + splat(1)) * r) * ((x + splat(2)) * r) * (((x + splat(3)) * r) * ((x + splat(4)) * r));
  const Vec half_log_two_pi = splat(0.918938533F);
  return hn::MulSub(x + splat(0.5F), log_normal(y), y) + half_log_two_pi + log_gamma_tail(r) -
         log_normal(steps);
}

struct GammaRatio {
  Vec log;    // lgamma(theta + x) - lgamma(theta)
  Vec slope;  // its derivative by ln(theta)
};

// Written in ratios, so that nothing cancels when theta is large and nothing overflows when it is small.
HWY_INLINE GammaRatio gamma_ratio(Vec x, Vec theta) {
  const Vec one = splat(1);
  const Vec low = theta + splat(4);
  const Vec high = low + x;
  const Vec inverse_low = one / low;
  const Vec inverse_high = one / high;
  const Vec log_growth = log_one_plus(x * inverse_low, low * inverse_high);

  // Step k of the recurrence grows by (theta + k + x) / (theta + k); `gain` is that less one.
  std::array<Vec, 4> growth;
  Vec slope = theta * (log_growth + digamma_tail(inverse_low) - digamma_tail(inverse_high));
  for (std::size_t k = 0; k < growth.size(); ++k) {
    const Vec base = hn::Max(splat(1e-25F), theta + splat(static_cast<float>(k)));
    const Vec gain = x / base;
    growth[k] = one + gain;
    slope = hn::MulAdd(gain, theta / (base + x), slope);
  }
  const Vec stirling = hn::MulAdd(low - splat(0.5F), log_growth, x * (log_normal(high) - one)) +
                       (log_gamma_tail(inverse_high) - log_gamma_tail(inverse_low));
  return {stirling - log_normal(growth[0]) - log_normal(growth[1] * growth[2] * growth[3]), slope};
}

// Scores n nonzeros, and replaces their parameters with gradients.
template <Likelihood likelihood>
double score_nonzeros(NonzeroScratch& at, Index n, float loss_scale) {
  const Vec scale = splat(loss_scale);
  const Vec epsilon = splat(likelihood_epsilon);
  Vec sum = splat(0);
  for (Index i = 0; i < n; i += lanes) {
    const Vec x = load(&at.count[i]);
    const Vec mu = load(&at.mu[i]);
    Vec log_likelihood = hn::Neg(log_factorial(x));
    if constexpr (likelihood == Likelihood::poisson) {
      log_likelihood += hn::MulSub(x, log_normal(hn::Max(splat(1e-37F), mu)), mu);
      store(scale * (mu - x), &at.mu[i]);
    } else {
      const Vec theta = load(&at.theta[i]);
      const Vec inverse_theta = splat(1) / (theta + epsilon);
      const Vec inverse_total = splat(1) / (theta + epsilon + mu);
      const ZeroTerm term = zero_term(mu, theta, inverse_theta);
      const GammaRatio ratio = gamma_ratio(x, theta);
      log_likelihood += hn::MulAdd(x, log_normal((mu + epsilon) * inverse_total), ratio.log - term.minus_a);
      // mu / (mu + epsilon) - share, without the cancellation.
      const Vec count_weight = term.share * theta / (mu + epsilon);
      store(scale * hn::NegMulAdd(x, count_weight, term.pull), &at.mu[i]);
      store(scale *
                (theta_pull(term, theta, inverse_theta) + hn::MulSub(x, theta * inverse_total, ratio.slope)),
            &at.theta[i]);
    }
    if constexpr (likelihood == Likelihood::zinb) {
      const Softplus dropped = softplus(load(&at.pi[i]));
      log_likelihood -= dropped.value;
      store(scale * dropped.slope, &at.pi[i]);
    }
    sum += hn::IfThenElseZero(hn::FirstN(floats, static_cast<std::size_t>(std::min(lanes, n - i))),
                              log_likelihood);
  }
  return sum_of_lanes(sum);
}

template <Likelihood likelihood>
double score_tile(const LikelihoodTile& tile, NonzeroScratch& at) {
  constexpr bool has_theta = likelihood != Likelihood::poisson;
  constexpr bool has_pi = likelihood == Likelihood::zinb;
  Index n = 0;
  for (Index gene = 0; gene < tile.counts.size; ++gene) {
    for (Index e = tile.counts.begin[gene], end = tile.counts.end[gene]; e < end; ++e, ++n) {
      const Index cell = tile.counts.index[e];
      const Index position = cell * panel_width + gene;
      at.position[n] = static_cast<std::int32_t>(position);
      at.count[n] = tile.counts.value[e];
      at.mu[n] = std::exchange(tile.mu[position], 0.0F);
      if constexpr (has_pi) at.pi[n] = tile.pi[position];
      if constexpr (has_theta) {
        const Index theta_position = tile.theta_row_of_cell[cell] * panel_width + gene;
        at.theta_position[n] = static_cast<std::int32_t>(theta_position);
        at.theta[n] = tile.theta[theta_position];
      }
    }
  }

  double log_likelihood = score_nonzeros<likelihood>(at, n, tile.loss_scale);
  if constexpr (has_pi) {
    log_likelihood += zinb_zeros(tile);
  } else {
    log_likelihood += has_theta ? nb_zeros(tile) : poisson_zeros(tile);
  }

  for (Index i = 0; i < n; ++i) {
    tile.mu[at.position[i]] = at.mu[i];
    if constexpr (has_pi) tile.pi[at.position[i]] = at.pi[i];
    if constexpr (has_theta) tile.log_theta_gradient[at.theta_position[i]] += at.theta[i];
  }
  return log_likelihood;
}

double likelihood_and_gradients(const LikelihoodTile& tile, NonzeroScratch& scratch) {
  if (tile.likelihood == Likelihood::zinb) return score_tile<Likelihood::zinb>(tile, scratch);
  if (tile.likelihood == Likelihood::nb) return score_tile<Likelihood::nb>(tile, scratch);
  return score_tile<Likelihood::poisson>(tile, scratch);
}

}  // namespace
}  // namespace syncyte::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace syncyte::cpu {

HWY_EXPORT(likelihood_and_gradients);

double likelihood_and_gradients(const LikelihoodTile& tile, NonzeroScratch& scratch) {
  return HWY_DYNAMIC_DISPATCH(likelihood_and_gradients)(tile, scratch);
}

}  // namespace syncyte::cpu
#endif
