// The likelihood of one count and its gradients, written once for SIMD vectors and for a GPU's threads.
//
// It is included inside a namespace that has a type Vec with arithmetic; splat, mul_add, larger, smaller,
// minus_abs, if_negative, exp_bounded and log_normal; and the macro SYNCYTE_ELEMENTWISE. `larger` and
// `smaller` pass on a NaN in their second argument.

// c0 + x (c1 + x (c2 + ...))
template <class... Rest>
SYNCYTE_ELEMENTWISE Vec polynomial(Vec x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(c0);
  } else {
    return mul_add(polynomial(x, rest...), x, splat(c0));
  }
}

// ln(1 + u) for u >= 0, given 1 / (1 + u), with which it restores what rounding 1 + u loses.
SYNCYTE_ELEMENTWISE Vec log_one_plus(Vec u, Vec inverse) {
  const Vec w = splat(1) + u;
  return mul_add(u - (w - splat(1)), inverse, log_normal(w));
}

SYNCYTE_ELEMENTWISE Vec log_one_plus(Vec u) {
  return log_one_plus(u, splat(1) / (splat(1) + u));
}

struct Softplus {
  Vec value;  // ln(1 + exp(x))
  Vec slope;  // the logistic function of x
};

SYNCYTE_ELEMENTWISE Softplus softplus(Vec x) {
  const Vec e = exp_bounded(minus_abs(x));
  const Vec inverse = splat(1) / (splat(1) + e);
  return {larger(splat(0), x) + log_one_plus(e, inverse), if_negative(x, e, splat(1)) * inverse};
}

// a = ln P(0) under the negative binomial, which every case of the likelihood contains.
struct ZeroTerm {
  Vec minus_a;
  Vec share;  // mu / (theta + mu + epsilon)
  Vec pull;   // minus the derivative of a by ln(mu)
};

SYNCYTE_ELEMENTWISE ZeroTerm zero_term(Vec mu, Vec theta, Vec inverse_theta) {
  const Vec ratio = mu * inverse_theta;
  const Vec inverse = splat(1) / (splat(1) + ratio);
  const Vec share = ratio * inverse;
  return {theta * log_one_plus(ratio, inverse), share, theta * share};
}

// Minus the derivative of a by ln(theta).
SYNCYTE_ELEMENTWISE Vec theta_pull(const ZeroTerm& term, Vec theta, Vec inverse_theta) {
  return term.minus_a - term.pull * (theta * inverse_theta);
}

// A zero under ZINB. With b = pi - a, its log likelihood is softplus(-b) - softplus(-pi), and softplus(-x)
// is ln(1 + exp(-|x|)) - min(x, 0). So it is `linear` + ln(total_b / total_pi); the caller takes the
// logarithm, perhaps of the product for many zeros.
struct InflatedZero {
  Vec linear;
  Vec total_b;
  Vec total_pi;
  Vec pi_gradient;
  Vec weight;  // what the negative binomial's gradients are multiplied by
};

// `exp_b` and `exp_pi` are exp(-|b|) and exp(-|pi|).
SYNCYTE_ELEMENTWISE InflatedZero inflated_zero(Vec b, Vec pi, Vec exp_b, Vec exp_pi, Vec scale) {
  const Vec one = splat(1);
  const Vec total_b = one + exp_b;
  const Vec total_pi = one + exp_pi;
  // The chance that the zero is the negative binomial's, after seeing it and before; times the scale.
  const Vec common = scale / (total_b * total_pi);
  const Vec after = if_negative(b, one, exp_b) * total_pi;
  const Vec before = if_negative(pi, one, exp_pi) * total_b;
  return {smaller(splat(0), pi) - smaller(splat(0), b), total_b, total_pi, common * (after - before),
          common * after};
}

// Log-gamma and digamma are moved up by four with their recurrences, to where Stirling's series are exact
// in float. These are the series' tails, in r = 1 / y.
SYNCYTE_ELEMENTWISE Vec log_gamma_tail(Vec r) {
  return r * polynomial(r * r, 1.0F / 12, -1.0F / 360, 1.0F / 1260);
}
SYNCYTE_ELEMENTWISE Vec digamma_tail(Vec r) {
  return r * mul_add(r, polynomial(r * r, 1.0F / 12, -1.0F / 120, 1.0F / 252), splat(0.5F));
}

// lgamma(x + 1)
SYNCYTE_ELEMENTWISE Vec log_factorial(Vec x) {
  const Vec y = x + splat(5);
  const Vec r = splat(1) / y;
  const Vec steps =
      ((x + splat(1)) * r) * ((x + splat(2)) * r) * (((x + splat(3)) * r) * ((x + splat(4)) * r));
  const Vec half_log_two_pi = splat(0.918938533F);
  return ((x + splat(0.5F)) * log_normal(y) - y) + half_log_two_pi + log_gamma_tail(r) - log_normal(steps);
}

struct GammaRatio {
  Vec log;    // lgamma(theta + x) - lgamma(theta)
  Vec slope;  // its derivative by ln(theta)
};

// Written in ratios, so that nothing cancels when theta is large and nothing overflows when it is small.
SYNCYTE_ELEMENTWISE GammaRatio gamma_ratio(Vec x, Vec theta) {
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
    const Vec base = larger(splat(1e-25F), theta + splat(static_cast<float>(k)));
    const Vec gain = x / base;
    growth[k] = one + gain;
    slope = mul_add(gain, theta / (base + x), slope);
  }
  const Vec stirling = mul_add(low - splat(0.5F), log_growth, x * (log_normal(high) - one)) +
                       (log_gamma_tail(inverse_high) - log_gamma_tail(inverse_low));
  return {stirling - log_normal(growth[0]) - log_normal(growth[1] * growth[2] * growth[3]), slope};
}

// A count's log likelihood, and the gradients of minus that, times a scale.
struct CountTerms {
  Vec log_likelihood;
  Vec log_mu_gradient;
  Vec log_theta_gradient;
  Vec pi_gradient;
};

// For x > 0. Parameters that the likelihood lacks are ignored. Most counts are 1, which needs no log-gamma.
template <Likelihood likelihood, bool is_one = false>
SYNCYTE_ELEMENTWISE CountTerms nonzero_terms(Vec x, Vec mu, Vec theta, Vec pi, Vec scale) {
  CountTerms terms{is_one ? splat(0) : splat(0) - log_factorial(x), splat(0), splat(0), splat(0)};
  if constexpr (likelihood == Likelihood::poisson) {
    terms.log_likelihood += x * log_normal(larger(splat(1e-37F), mu)) - mu;
    terms.log_mu_gradient = scale * (mu - x);
  } else {
    const Vec epsilon = splat(likelihood_epsilon);
    const Vec inverse_theta = splat(1) / (theta + epsilon);
    const Vec inverse_total = splat(1) / (theta + epsilon + mu);
    const ZeroTerm term = zero_term(mu, theta, inverse_theta);
    const GammaRatio ratio =
        is_one ? GammaRatio{log_normal(larger(splat(1e-25F), theta)), splat(1)} : gamma_ratio(x, theta);
    terms.log_likelihood += mul_add(x, log_normal((mu + epsilon) * inverse_total), ratio.log - term.minus_a);
    // mu / (mu + epsilon) - share, without the cancellation.
    const Vec count_weight = term.share * theta / (mu + epsilon);
    terms.log_mu_gradient = scale * (term.pull - x * count_weight);
    terms.log_theta_gradient =
        scale * (theta_pull(term, theta, inverse_theta) + (x * (theta * inverse_total) - ratio.slope));
  }
  if constexpr (likelihood == Likelihood::zinb) {
    const Softplus dropped = softplus(pi);
    terms.log_likelihood -= dropped.value;
    terms.pi_gradient = scale * dropped.slope;
  }
  return terms;
}
