// Most counts are zero, and a zero needs no log-gamma. So the nonzeros are lifted out of the tile, leaving a
// mean of 0, for which a zero count has no loss and no gradient. Then the whole tile is scored as zeros with
// no mask, the nonzeros are scored side by side, and their gradients are put back.
#include "engine/cpu/kernels/likelihood.hpp"

#include <array>
#include <bit>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/likelihood.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engine/cpu/kernels/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace syncyte::cpu::HWY_NAMESPACE {
namespace {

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

// A row goes through three short loops rather than one long one, so that the processor can overlap more
// iterations.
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
      store(exp_bounded(minus_abs(load(pis + i))), &exp_pis[i]);
      store(exp_bounded(minus_abs(load(&bs[i]))), &exp_bs[i]);
    }
    // The logarithms are taken once a row, of products.
    Vec numerator = one;
    Vec denominator = one;
    for (Index i = 0; i < panel_width; i += lanes) {
      const InflatedZero zero =
          inflated_zero(load(&bs[i]), load(pis + i), load(&exp_bs[i]), load(&exp_pis[i]), scale);
      numerator *= zero.total_b;
      denominator *= zero.total_pi;
      sum += zero.linear;
      store(zero.pi_gradient, pis + i);
      store(zero.weight * load(mu + i), mu + i);
      store(hn::MulAdd(zero.weight, load(&theta_pulls[i]), load(theta_gradient + i)), theta_gradient + i);
    }
    sum += log_normal(numerator / denominator);
  }
  return sum_of_lanes(sum);
}

// Scores some nonzeros, and replaces their parameters with gradients. It overwrites up to a vector beyond
// them.
template <Likelihood likelihood, bool are_ones>
double score_nonzeros(NonzeroScratch& at, Range which, float loss_scale) {
  const Vec scale = splat(loss_scale);

  Vec sum = splat(0);
  for (Index i = which.begin; i < which.end; i += lanes) {
    const CountTerms terms = nonzero_terms<likelihood, are_ones>(load(&at.count[i]), load(&at.mu[i]),
                                                                 load(&at.theta[i]), load(&at.pi[i]), scale);
    store(terms.log_mu_gradient, &at.mu[i]);
    store(terms.log_theta_gradient, &at.theta[i]);
    store(terms.pi_gradient, &at.pi[i]);
    sum += hn::IfThenElseZero(hn::FirstN(floats, static_cast<std::size_t>(std::min(lanes, which.end - i))),
                              terms.log_likelihood);
  }
  return sum_of_lanes(sum);
}

template <Likelihood likelihood>
double score_tile(const LikelihoodTile& tile, NonzeroScratch& at) {
  constexpr bool has_theta = likelihood != Likelihood::poisson;
  constexpr bool has_pi = likelihood == Likelihood::zinb;
  // Ones fill the scratch from its front, and other counts from its back.
  constexpr Index back = NonzeroScratch::capacity - vector_slack;
  Range ones{0, 0};
  Range others{back, back};
  for (Index gene = 0; gene < tile.counts.size; ++gene) {
    for (Index e = tile.counts.begin[gene], end = tile.counts.end[gene]; e < end; ++e) {
      const auto is_one = static_cast<Index>(std::bit_cast<std::uint32_t>(tile.counts.value[e]) ==
                                             std::bit_cast<std::uint32_t>(1.0F));
      others.begin -= 1 - is_one;
      const Index n = others.begin + is_one * (ones.end - others.begin);
      ones.end += is_one;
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

  double log_likelihood = score_nonzeros<likelihood, true>(at, ones, tile.loss_scale) +
                          score_nonzeros<likelihood, false>(at, others, tile.loss_scale);
  if constexpr (has_pi) {
    log_likelihood += zinb_zeros(tile);
  } else {
    log_likelihood += has_theta ? nb_zeros(tile) : poisson_zeros(tile);
  }

  for (const Range which : {ones, others}) {
    for (Index i = which.begin; i < which.end; ++i) {
      tile.mu[at.position[i]] = at.mu[i];
      if constexpr (has_pi) tile.pi[at.position[i]] = at.pi[i];
      if constexpr (has_theta) tile.log_theta_gradient[at.theta_position[i]] += at.theta[i];
    }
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
