// Most counts are zero, and a zero needs no log-gamma. So the nonzeros are lifted out of the tile, leaving a
// mean of 0, for which a zero count has no loss and no gradient. Then the whole tile is scored as zeros with
// no mask, the nonzeros are scored side by side, and their gradients are put back.
#include "engine/cpu/kernels/likelihood.hpp"

#include <array>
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
    tile.ahead.fetch(c);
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
    const Vec count = are_ones ? splat(1) : load(&at.count[i]);
    const CountTerms terms = nonzero_terms<likelihood, are_ones>(count, load(&at.mu[i]), load(&at.theta[i]),
                                                                 load(&at.pi[i]), scale);
    store(terms.log_mu_gradient, &at.mu[i]);
    store(terms.log_theta_gradient, &at.theta[i]);
    store(terms.pi_gradient, &at.pi[i]);
    sum += hn::IfThenElseZero(hn::FirstN(floats, static_cast<std::size_t>(std::min(lanes, which.end - i))),
                              terms.log_likelihood);
  }
  return sum_of_lanes(sum);
}

// Lists the places of the ones from the scratch's front, and the other counts with theirs from its middle.
std::array<Range, 2> list_nonzeros(const SparseRows counts, NonzeroScratch& at) {
  constexpr Index middle = NonzeroScratch::capacity / 2;
  std::int32_t* const positions = at.position.data();
  float* const listed = at.count.data();
  Index ones = 0;
  Index others = middle;
  for (Index gene = 0; gene < counts.size; ++gene) {
    for (Index e = counts.begin[gene], end = counts.end[gene]; e < end; e += lanes) {
      const auto n = static_cast<std::size_t>(std::min(lanes, end - e));
      const Vec values = hn::LoadN(floats, counts.value + e, n);
      const auto places = hn::LoadN(ints, counts.index + e, n) * hn::Set(ints, panel_width) +
                          hn::Set(ints, static_cast<std::int32_t>(gene));
      const auto is_one = values == splat(1);
      const auto is_other = hn::AndNot(is_one, hn::FirstN(floats, n));
      // Compressing straight to memory is far slower on Zen 4.
      hn::StoreU(hn::Compress(places, hn::RebindMask(ints, is_one)), ints, positions + ones);
      hn::StoreU(hn::Compress(places, hn::RebindMask(ints, is_other)), ints, positions + others);
      store(hn::Compress(values, is_other), listed + others);
      ones += static_cast<Index>(hn::CountTrue(floats, is_one));
      others += static_cast<Index>(hn::CountTrue(floats, is_other));
    }
  }
  return {{{0, ones}, {middle, others}}};
}

// The arrays' addresses are copied, or each store would have them loaded again.
template <Likelihood likelihood>
void lift_nonzeros(const LikelihoodTile tile, NonzeroScratch& at, Range which) {
  const std::int32_t* const positions = at.position.data();
  std::int32_t* const theta_positions = at.theta_position.data();
  float* const mu = at.mu.data();
  float* const pi = at.pi.data();
  float* const theta = at.theta.data();
  for (Index i = which.begin; i < which.end; ++i) {
    const auto position = static_cast<std::uint32_t>(positions[i]);
    mu[i] = std::exchange(tile.mu[position], 0.0F);
    if constexpr (likelihood == Likelihood::zinb) pi[i] = tile.pi[position];
    if constexpr (likelihood != Likelihood::poisson) {
      const Index of_theta =
          tile.theta_row_of_cell[position / panel_width] * panel_width + position % panel_width;
      theta_positions[i] = static_cast<std::int32_t>(of_theta);
      theta[i] = tile.theta[of_theta];
    }
  }
}

template <Likelihood likelihood>
void put_back_gradients(const LikelihoodTile tile, const NonzeroScratch& at, Range which) {
  const auto put_back = [&, positions = at.position.data(), theta_positions = at.theta_position.data(),
                         mu = at.mu.data(), pi = at.pi.data(), theta = at.theta.data()](Index i) HWY_ATTR {
    tile.mu[positions[i]] = mu[i];
    if constexpr (likelihood == Likelihood::zinb) tile.pi[positions[i]] = pi[i];
    if constexpr (likelihood != Likelihood::poisson) tile.log_theta_gradient[theta_positions[i]] += theta[i];
  };
  // Neighbours add to the same dispersion, and would wait for one another.
  const Index quarter = which.size() / 4;
  for (Index i = which.begin; i < which.begin + quarter; ++i) {
    for (Index part = 0; part < 4; ++part) put_back(i + part * quarter);
  }
  for (Index i = which.begin + 4 * quarter; i < which.end; ++i) put_back(i);
}

template <Likelihood likelihood>
double score_tile(const LikelihoodTile& tile, NonzeroScratch& at) {
  const auto [ones, others] = list_nonzeros(tile.counts, at);
  for (const Range which : {ones, others}) lift_nonzeros<likelihood>(tile, at, which);
  double log_likelihood = score_nonzeros<likelihood, true>(at, ones, tile.loss_scale) +
                          score_nonzeros<likelihood, false>(at, others, tile.loss_scale);
  if constexpr (likelihood == Likelihood::zinb) {
    log_likelihood += zinb_zeros(tile);
  } else {
    log_likelihood += likelihood == Likelihood::nb ? nb_zeros(tile) : poisson_zeros(tile);
  }
  for (const Range which : {ones, others}) put_back_gradients<likelihood>(tile, at, which);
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
