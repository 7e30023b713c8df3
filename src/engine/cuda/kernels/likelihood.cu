// From the heads' outputs to their gradients in one kernel, with a block of threads for each cell. The
// nonzero counts have a sweep of their own, so that a warp never takes both branches of the likelihood.
#include "engine/cuda/kernels/scalar_math.cuh"

namespace syncyte::cuda {
namespace {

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

// A cell's part of the arrays, and a thread's part of its sums. Between barriers, a thread reads back only
// the genes that it wrote.
template <Likelihood likelihood>
class ScoredRow {
 public:
  static constexpr bool has_pi = likelihood == Likelihood::zinb;
  static constexpr bool has_theta = likelihood != Likelihood::poisson;

  // `kept` is shared, with room for two rows of most_kept_genes.
  __device__ ScoredRow(const LikelihoodJob& job, int row, float loss_scale, float* kept)
      : job_(job),
        entries_(job.counts.entries[row]),
        logits_(job.logits.values.row(row)),
        pi_(job.pi.values.row(row)),
        theta_gradients_(job.log_theta.values.row(row)),
        log_thetas_(theta_gradients_),
        shares_(job.n_genes <= most_kept_genes ? kept : logits_),
        pulls_(job.n_genes <= most_kept_genes ? kept + most_kept_genes : job.spill.row(row)),
        loss_scale_(loss_scale),
        mu_scale_(job.scale[row]) {
    if (job.theta_table.data == nullptr) return;
    log_thetas_ = job.theta_table.row(
        job.theta_codes == nullptr ? 0 : job.theta_codes[static_cast<Index>(row) * job.n_codes]);
  }

  __device__ void find_shares(float* scratch) {
    float largest = -INFINITY;
    sweep([&](int gene) {
      Four logits = Four::at(logits_ + gene) + Four::at(job_.logits.bias + gene);
      for (int i = 0; i < vector_floats; ++i) {
        if (gene + i < job_.n_genes) largest = fmaxf(largest, logits[i]);
        if (job_.has_size_factor) logits[i] = softplus(logits[i]).value;
      }
      logits.store(shares_ + gene);
    });
    largest = over_block(largest, scratch, Largest());
    if (job_.has_size_factor) return;
    float total = 0;
    sweep([&](int gene) {
      Four shares = Four::at(shares_ + gene);
      for (int i = 0; i < vector_floats; ++i)
        total += shares[i] = gene + i < job_.n_genes ? exp_bounded(shares[i] - largest) : 0;
      shares.store(shares_ + gene);
    });
    inverse_total_ = 1 / over_block(total, scratch);
  }

  // It marks their shares with a minus. The gradient of ln(theta) waits in the count's place.
  __device__ void score_nonzeros() {
    for (Index entry = entries_.begin + thread_x(); entry < entries_.end; entry += score_threads) {
      const int gene = job_.counts.genes[entry];
      const float share = shares_[gene];
      const float bias = job_.log_theta.bias == nullptr ? 0 : job_.log_theta.bias[gene];
      const CountTerms terms = nonzero_terms<likelihood>(
          job_.counts.counts[entry], mu_of(share), has_theta ? theta_of(log_thetas_[gene] + bias) : 1,
          has_pi ? pi_[gene] + job_.pi.bias[gene] : 0, loss_scale_);
      log_likelihood_ += terms.log_likelihood;
      shares_[gene] = -share;
      if (!job_.wants_gradient) continue;
      total_pull_ += pulls_[gene] = terms.log_mu_gradient;
      if (has_pi) pi_[gene] = terms.pi_gradient;
      if (has_theta) job_.counts.counts[entry] = terms.log_theta_gradient;
    }
  }

  // Every gene is scored as a zero, and those that are marked keep what they had.
  __device__ void score_zeros() {
    sweep([&](int gene) {
      const Four shares = Four::at(shares_ + gene);
      Four pulls = job_.wants_gradient ? Four::at(pulls_ + gene) : Four{};
      Four of_pi = has_pi ? Four::at(pi_ + gene) : Four{};
      const Four pi = has_pi ? of_pi + Four::at(job_.pi.bias + gene) : Four{};
      Four of_theta = has_theta ? Four::at(log_thetas_ + gene) : Four{};
      if (job_.log_theta.bias != nullptr) of_theta = of_theta + Four::at(job_.log_theta.bias + gene);
#pragma unroll
      for (int i = 0; i < vector_floats; ++i) {
        const CountTerms terms =
            zero_terms<likelihood>(mu_of(fabsf(shares[i])), theta_of(of_theta[i]), pi[i], loss_scale_);
        const bool is_marked = shares[i] < 0;
        const bool counts = !is_marked && gene + i < job_.n_genes;
        const float pull = counts ? terms.log_mu_gradient : 0;
        log_likelihood_ += counts ? terms.log_likelihood : 0;
        total_pull_ += pull;
        pulls[i] = is_marked ? pulls[i] : pull;
        of_pi[i] = counts ? terms.pi_gradient : of_pi[i];
        of_theta[i] = counts ? terms.log_theta_gradient : 0;
      }
      if (!job_.wants_gradient) return;
      pulls.store(pulls_ + gene);
      if (has_pi) of_pi.store(pi_ + gene);
      if (has_theta) of_theta.store(theta_gradients_ + gene);
    });
  }

  __device__ float log_likelihood(float* scratch) const { return over_block(log_likelihood_, scratch); }

  // Under softmax, the gradient of a logit is that of its ln(mu), less rho times the sum of those over all
  // genes. The slope of softplus is 1 - exp(-rho).
  __device__ void finish_gradients(float* scratch, int row) {
    const float total_pull = over_block(total_pull_, scratch);
    if (job_.log_scale_gradients != nullptr && thread_x() == 0) job_.log_scale_gradients[row] = total_pull;
    const float common = inverse_total_ * total_pull;
    sweep([&](int gene) {
      const Four shares = Four::at(shares_ + gene);
      const Four pulls = Four::at(pulls_ + gene);
      Four::of([&](int i) {
        const float share = fabsf(shares[i]);
        return job_.has_size_factor ? pulls[i] * (-expm1f(-share) / share) : pulls[i] - common * share;
      }).store(logits_ + gene);
    });
    for (Index entry = entries_.begin + thread_x(); has_theta && entry < entries_.end; entry += score_threads)
      theta_gradients_[job_.counts.genes[entry]] = job_.counts.counts[entry];
  }

  __device__ void clear_gradients() const {
    sweep([&](int gene) {
      Four{}.store(logits_ + gene);
      if (has_pi) Four{}.store(pi_ + gene);
      if (has_theta) Four{}.store(theta_gradients_ + gene);
    });
  }

 private:
  template <class Visit>
  __device__ void sweep(const Visit& visit) const {
    for (int gene = vector_floats * thread_x(); gene < job_.n_genes; gene += vector_floats * score_threads)
      visit(gene);
  }

  __device__ float mu_of(float share) const { return mu_scale_ * (share * inverse_total_); }
  __device__ static float theta_of(float log_theta) { return exp_bounded(smaller(88, log_theta)); }

  const LikelihoodJob& job_;
  Range entries_;
  float* logits_;
  float* pi_;
  float* theta_gradients_;
  const float* log_thetas_;
  float* shares_;  // rho, times softmax's denominator; all are above zero
  float* pulls_;   // the gradients of ln(mu)
  float loss_scale_;
  float mu_scale_;
  float inverse_total_ = 1;
  float log_likelihood_ = 0;
  float total_pull_ = 0;
};

template <Likelihood likelihood>
__global__ void __launch_bounds__(score_threads, 2)
    score_kernel(PassRows rows, const __grid_constant__ LikelihoodJob job) {
  __shared__ Scratch<float, score_threads / warp_lanes> scratch;
  __shared__ Scratch<Four, 2 * most_kept_genes / vector_floats> kept;
  const int row = static_cast<int>(blockIdx.x);
  ScoredRow<likelihood> own(job, row, rows.header->loss_scale, reinterpret_cast<float*>(kept.data()));
  float reconstruction = 0;
  if (rows.is_live(row)) {
    own.find_shares(scratch.data());
    own.score_nonzeros();
    __syncthreads();
    own.score_zeros();
    reconstruction = -own.log_likelihood(scratch.data());
    if (job.wants_gradient) own.finish_gradients(scratch.data(), row);
  } else if (job.wants_gradient) {
    own.clear_gradients();
  }
  if (thread_x() == 0) job.reconstruction[row] = reconstruction;
}

}  // namespace

void score_rows(cudaStream_t stream, const PassRows& rows, const LikelihoodJob& job) {
  auto* kernel = score_kernel<Likelihood::zinb>;
  if (job.likelihood == Likelihood::nb) kernel = score_kernel<Likelihood::nb>;
  if (job.likelihood == Likelihood::poisson) kernel = score_kernel<Likelihood::poisson>;
  launch(stream, rows.size(), score_threads, kernel, rows, job);
}

}  // namespace syncyte::cuda
