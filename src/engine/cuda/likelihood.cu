// From the heads' outputs to their gradients in one kernel, with a block of threads for each cell. Softmax
// couples the genes, so it sweeps them three times: for the denominator, the likelihood, and the gradients.
#include "threads.cuh"

namespace syncyte::cuda {
namespace {

// A thread's vector is one number.
using Vec = float;
#define SYNCYTE_ELEMENTWISE __device__ __forceinline__
SYNCYTE_ELEMENTWISE Vec splat(float value) {
  return value;
}
SYNCYTE_ELEMENTWISE Vec mul_add(Vec a, Vec b, Vec c) {
  return fmaf(a, b, c);
}
SYNCYTE_ELEMENTWISE Vec larger(Vec a, Vec b) {
  return a > b ? a : b;
}
SYNCYTE_ELEMENTWISE Vec smaller(Vec a, Vec b) {
  return a < b ? a : b;
}
SYNCYTE_ELEMENTWISE Vec minus_abs(Vec x) {
  return -fabsf(x);
}
SYNCYTE_ELEMENTWISE Vec if_negative(Vec x, Vec yes, Vec no) {
  return x < 0 ? yes : no;
}
SYNCYTE_ELEMENTWISE Vec exp_bounded(Vec x) {
  return expf(larger(-87, x));
}
SYNCYTE_ELEMENTWISE Vec log_normal(Vec x) {
  return logf(x);
}

#include "../likelihood_terms-inl.hpp"

constexpr int score_threads = 256;

template <Likelihood likelihood>
__device__ CountTerms zero_terms(float mu, float theta, float pi, float scale) {
  if constexpr (likelihood == Likelihood::poisson) {
    return {-mu, scale * mu, 0, 0};
  } else {
    const float inverse_theta = 1 / (theta + likelihood_epsilon);
    const ZeroTerm term = zero_term(mu, theta, inverse_theta);
    const float pull_on_theta = theta_pull(term, theta, inverse_theta);
    if (likelihood == Likelihood::nb) return {-term.minus_a, scale * term.pull, scale * pull_on_theta, 0};
    const float b = pi + term.minus_a;
    const InflatedZero zero =
        inflated_zero(b, pi, exp_bounded(minus_abs(b)), exp_bounded(minus_abs(pi)), scale);
    return {zero.linear + log_normal(zero.total_b / zero.total_pi), zero.weight * term.pull,
            zero.weight * pull_on_theta, zero.pi_gradient};
  }
}

__device__ void clear_row(const LikelihoodJob& job, int row) {
  if (thread_x() == 0) job.reconstruction[row] = 0;
  for (int gene = thread_x(); job.wants_gradient && gene < job.n_genes; gene += score_threads) {
    job.logits.row(row)[gene] = 0;
    if (job.pi.data != nullptr) job.pi.row(row)[gene] = 0;
    if (job.log_theta.data != nullptr) job.log_theta.row(row)[gene] = 0;
  }
}

// Each thread reads back only the genes that it wrote.
template <Likelihood likelihood>
__global__ void __launch_bounds__(score_threads) score_kernel(PassRows rows, LikelihoodJob job) {
  __shared__ Scratch<float, score_threads / warp_lanes> scratch;
  const int row = static_cast<int>(blockIdx.x);
  if (!rows.is_live(row)) return clear_row(job, row);
  float* const logits = job.logits.row(row);
  float* const counts = job.counts.row(row);
  const float* log_thetas = job.log_theta.row(row);
  if (job.theta_table.data != nullptr)
    log_thetas = job.theta_table.row(
        job.theta_codes == nullptr ? 0 : job.theta_codes[static_cast<Index>(row) * job.n_codes]);

  float inverse_total = 1;
  if (!job.has_size_factor) {
    float largest = -INFINITY;
    for (int gene = thread_x(); gene < job.n_genes; gene += score_threads)
      largest = fmaxf(largest, logits[gene]);
    largest = over_block(largest, scratch.data(), Largest());
    float total = 0;
    for (int gene = thread_x(); gene < job.n_genes; gene += score_threads)
      total += logits[gene] = exp_bounded(logits[gene] - largest);
    inverse_total = 1 / over_block(total, scratch.data());
  }

  const float cell_scale = job.scale[row];
  const float loss_scale = rows.header->loss_scale;
  float log_likelihood = 0;
  float total_gradient = 0;
  for (int gene = thread_x(); gene < job.n_genes; gene += score_threads) {
    const Softplus rho =
        job.has_size_factor ? softplus(logits[gene]) : Softplus{logits[gene] * inverse_total, 0};
    const float mu = cell_scale * rho.value;
    const float theta = likelihood == Likelihood::poisson ? 1 : exp_bounded(smaller(88, log_thetas[gene]));
    const float pi = likelihood == Likelihood::zinb ? job.pi.row(row)[gene] : 0;
    const float x = counts[gene];
    const CountTerms terms = x > 0 ? nonzero_terms<likelihood>(x, mu, theta, pi, loss_scale)
                                   : zero_terms<likelihood>(mu, theta, pi, loss_scale);
    log_likelihood += terms.log_likelihood;
    if (!job.wants_gradient) continue;
    if (likelihood == Likelihood::zinb) job.pi.row(row)[gene] = terms.pi_gradient;
    if (likelihood != Likelihood::poisson) job.log_theta.row(row)[gene] = terms.log_theta_gradient;
    if (job.has_size_factor) {
      logits[gene] = terms.log_mu_gradient * (rho.slope / rho.value);
    } else {
      total_gradient += counts[gene] = terms.log_mu_gradient;
    }
  }
  log_likelihood = over_block(log_likelihood, scratch.data());
  if (thread_x() == 0) job.reconstruction[row] = -log_likelihood;
  if (!job.wants_gradient || job.has_size_factor) return;

  // The gradient of a logit is that of its ln(mu), less rho times the sum of those over all genes.
  const float share = inverse_total * over_block(total_gradient, scratch.data());
  for (int gene = thread_x(); gene < job.n_genes; gene += score_threads)
    logits[gene] = counts[gene] - share * logits[gene];
}

}  // namespace

void score_rows(cudaStream_t stream, const PassRows& rows, const LikelihoodJob& job) {
  auto* kernel = score_kernel<Likelihood::zinb>;
  if (job.likelihood == Likelihood::nb) kernel = score_kernel<Likelihood::nb>;
  if (job.likelihood == Likelihood::poisson) kernel = score_kernel<Likelihood::poisson>;
  launch(stream, rows.size(), score_threads, kernel, rows, job);
}

}  // namespace syncyte::cuda
