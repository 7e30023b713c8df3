// totalVI's terms of the loss for one protein in one cell, and their gradients, written once for SIMD vectors
// and for a GPU's threads. It is included where likelihood_terms-inl.hpp has been.

// A negative binomial's part of the mixture, without the log-gammas, which both parts share.
struct MixturePart {
  Vec log_likelihood;
  Vec log_mu_gradient;  // these two are of minus that
  Vec log_theta_gradient;
};

SYNCYTE_ELEMENTWISE MixturePart mixture_part(Vec x, Vec mu, Vec theta, Vec inverse_theta) {
  const Vec epsilon = splat(likelihood_epsilon);
  const ZeroTerm term = zero_term(mu, theta, inverse_theta);
  const Vec ratio = theta / (mu + epsilon);
  return {splat(0) - term.minus_a - x * log_one_plus(ratio), term.pull - x * term.share * ratio,
          theta_pull(term, theta, inverse_theta) + x * theta / (theta + epsilon + mu)};
}

struct ProteinTerms {
  Vec reconstruction;
  Vec kl;
  ByProteinInput<Vec> gradients;  // of their sum, times a scale
};

// A negative count is one that was not measured. It leaves only the priors of the efficiency and the mixing.
SYNCYTE_ELEMENTWISE ProteinTerms protein_terms(Vec count, Vec noise, const ByProteinInput<Vec>& in,
                                               Vec scale) {
  namespace at = protein_input;
  const Vec zero = splat(0);
  const Vec one = splat(1);
  const Vec x = larger(zero, count);
  // Far past any count, and low enough that nothing below overflows.
  const Vec largest_logarithm = splat(40);

  const Softplus spread = softplus(in[at::spread]);
  const Vec deviation = spread.value + splat(spread_floor);
  const Vec efficiency = in[at::log_efficiency];
  const Vec mu =
      exp_bounded(smaller(largest_logarithm, mul_add(deviation, noise, in[at::background]) + efficiency));
  const Vec fold = one + larger(zero, in[at::fold]);
  const Vec theta = exp_bounded(smaller(largest_logarithm, in[at::log_theta]));
  const Vec inverse_theta = one / (theta + splat(likelihood_epsilon));
  const MixturePart back = mixture_part(x, mu, theta, inverse_theta);
  const MixturePart fore = mixture_part(x, mu * fold, theta, inverse_theta);

  // The chances of the two parts, before the count is seen and after.
  const Softplus before = softplus(zero - in[at::mixing]);
  const Vec of_fore = fore.log_likelihood - in[at::mixing];
  const Vec odds = of_fore - back.log_likelihood;
  const Softplus lesser = softplus(minus_abs(odds));
  const Vec is_fore = if_negative(odds, lesser.slope, one - lesser.slope);
  const Vec is_back = if_negative(odds, one - lesser.slope, lesser.slope);
  const GammaRatio gammas = gamma_ratio(x, theta);
  const Vec log_likelihood =
      (gammas.log - log_factorial(x)) + larger(of_fore, back.log_likelihood) + (lesser.value - before.value);
  const Vec of_fold = is_fore * fore.log_mu_gradient;
  const Vec of_log_mu = mul_add(is_back, back.log_mu_gradient, of_fold);

  const Vec precision = exp_bounded(smaller(largest_logarithm, splat(-2) * in[at::prior_log_scale]));
  const Vec offset = in[at::background] - in[at::prior_mean];
  const Vec squares = mul_add(deviation, deviation, offset * offset) * precision;
  const Vec divergence = in[at::prior_log_scale] - log_normal(deviation) + splat(0.5F) * (squares - one);

  ProteinTerms terms;
  terms.reconstruction = if_negative(count, zero, zero - log_likelihood);
  // The efficiency is log-normal.
  terms.kl = if_negative(count, zero, divergence) +
             mul_add(efficiency, mul_add(efficiency, splat(0.5F), one), splat(0.918938533F)) +
             splat(background_preference) * before.value;
  ByProteinInput<Vec>& g = terms.gradients;
  g[at::background] = mul_add(offset, precision, of_log_mu);
  g[at::spread] = spread.slope * (mul_add(of_log_mu, noise, deviation * precision) - one / deviation);
  g[at::fold] = if_negative(zero - in[at::fold], of_fold / fold, zero);
  g[at::mixing] = is_fore - before.slope;
  g[at::log_theta] =
      mul_add(is_back, back.log_theta_gradient, is_fore * fore.log_theta_gradient) - gammas.slope;
  g[at::log_efficiency] = of_log_mu;
  g[at::prior_mean] = zero - offset * precision;
  g[at::prior_log_scale] = one - squares;
  for (Vec& gradient : g) gradient = if_negative(count, zero, scale * gradient);
  g[at::mixing] = g[at::mixing] - scale * splat(background_preference) * before.slope;
  g[at::log_efficiency] = mul_add(scale, one + efficiency, g[at::log_efficiency]);
  return terms;
}
