// scANVI's mixture over the classes. A pass has its cells' blocks and then as many labelled blocks, and a
// class row for each cell and class. Every kernel gives a warp to each cell.

#include "engine/cuda/kernels/threads.cuh"

namespace syncyte::cuda {
namespace {

__device__ bool is_labelled_row(const PassRows& rows, int row) {
  return row >= rows.size() / 2;
}

__global__ void spread_kernel(PassRows rows, ClassJob job) {
  const int row = row_of_warp();
  if (row >= rows.size()) return;
  const int n_latent = job.latent.n_latent;
  const bool is_labelled = is_labelled_row(rows, row);
  const float* const values = is_labelled ? job.latent.head.out.row(row) : job.latent.z(row);
  for (int i = thread_x(); i < n_latent; i += warp_lanes) {
    const float value = values[i];
    job.classifier_input.row(row)[i] = value;
    for (int c = 0; !is_labelled && c < job.n_classes; ++c)
      job.u_input.row(static_cast<Index>(row) * job.n_classes + c)[i] = value;
  }
}

// What turns a row's logits into the logarithms of its probabilities.
__device__ float log_total(const float* logits, int n, float& largest) {
  largest = -INFINITY;
  for (int c = thread_x(); c < n; c += warp_lanes) largest = fmaxf(largest, logits[c]);
  largest = over_warp(largest, Largest());
  float total = 0;
  for (int c = thread_x(); c < n; c += warp_lanes) total += expf(logits[c] - largest);
  return largest + logf(over_warp(total));
}

// A labelled cell stands for its share of the block that it goes with.
__device__ void classify_row(const PassRows& rows, const ClassJob& job, int row) {
  const int block = row / rows.block_rows;
  const int partner = block - rows.blocks / 2;
  const float share =
      static_cast<float>(rows.block_cells[partner]) / static_cast<float>(rows.block_cells[block]);
  const float* const logits = job.logits.row(row);
  const int label = job.labels[static_cast<Index>(row) * job.n_codes];
  float largest = 0;
  const float shift = log_total(logits, job.n_classes, largest);
  const float scale = share * rows.header->classification_ratio * rows.header->loss_scale;
  for (int c = thread_x(); c < job.n_classes; c += warp_lanes)
    job.logit_gradient.row(row)[c] = scale * (expf(logits[c] - shift) - (c == label ? 1 : 0));
  if (thread_x() != 0) return;
  float* const tallies = job.label_tallies + 3 * static_cast<Index>(row - rows.size() / 2);
  tallies[0] = share;
  tallies[1] = share * (shift - logits[label]);
  tallies[2] = logits[label] == largest ? share : 0;
}

// Each lane takes some classes, and reads back only what it wrote.
__device__ void mix_row(const PassRows& rows, const ClassJob& job, int row) {
  const StepHeader& header = *rows.header;
  const int n_latent = job.latent.n_latent;
  const float* const z = job.latent.z(row);
  float largest = 0;
  const float shift = log_total(job.logits.row(row), job.n_classes, largest);
  float* const costs = job.logit_gradient.row(row);
  float reconstruction = 0;
  float kl = 0;
  for (int c = thread_x(); c < job.n_classes; c += warp_lanes) {
    const Index class_row = static_cast<Index>(row) * job.n_classes + c;
    const float log_p = job.logits.row(row)[c] - shift;
    const float p = job.probabilities[class_row] = expf(log_p);
    const float* const prior = job.z_head.row(class_row);
    float surprise = 0;
    for (int i = 0; i < n_latent; ++i) {
      const float pull = (z[i] - prior[i]) * expf(-prior[n_latent + i]);
      surprise += 0.5F * ((z[i] - prior[i]) * pull + prior[n_latent + i] + log_two_pi);
      job.z_head_gradient.row(class_row)[i] = -header.loss_scale * p * pull;
      job.z_head_gradient.row(class_row)[n_latent + i] =
          header.loss_scale * p * 0.5F * (1 - (z[i] - prior[i]) * pull);
    }
    const float divergence = job.u_kl[class_row] + log_p + logf(static_cast<float>(job.n_classes));
    costs[c] = surprise + header.kl_weight * divergence;
    reconstruction += p * surprise;
    kl += p * divergence;
  }
  reconstruction = over_warp(reconstruction);
  kl = over_warp(kl);
  const float mean_cost = reconstruction + header.kl_weight * kl;
  for (int c = thread_x(); c < job.n_classes; c += warp_lanes) {
    costs[c] = header.loss_scale * job.probabilities[static_cast<Index>(row) * job.n_classes + c] *
               (costs[c] - mean_cost);
  }

  // ln q(z), which scvi-tools counts as reconstruction.
  float log_density = 0;
  for (int i = thread_x(); i < n_latent; i += warp_lanes) {
    const float noise = header.noise.latent_at(rows.cells[row], i);
    log_density -= 0.5F * (noise * noise + logf(job.latent.posterior(row, i).variance) + log_two_pi);
  }
  log_density = over_warp(log_density);
  if (thread_x() != 0) return;
  job.reconstruction[row] += reconstruction + log_density;
  job.latent.kl[row] = kl;
}

__global__ void mix_kernel(PassRows rows, ClassJob job) {
  const int row = row_of_warp();
  if (row >= rows.size()) return;
  const bool is_labelled = is_labelled_row(rows, row);
  if (rows.is_live(row)) return is_labelled ? classify_row(rows, job, row) : mix_row(rows, job, row);
  if (is_labelled && thread_x() < 3)
    job.label_tallies[3 * static_cast<Index>(row - rows.size() / 2) + thread_x()] = 0;
  for (int c = thread_x(); c < job.n_classes; c += warp_lanes) {
    job.logit_gradient.row(row)[c] = 0;
    for (int i = 0; !is_labelled && i < 2 * job.latent.n_latent; ++i)
      job.z_head_gradient.row(static_cast<Index>(row) * job.n_classes + c)[i] = 0;
  }
}

__global__ void collect_kernel(PassRows rows, ClassJob job) {
  const int row = row_of_warp();
  if (row >= rows.size()) return;
  const int n_latent = job.latent.n_latent;
  for (int i = thread_x(); i < n_latent; i += warp_lanes) {
    float of_mean = rows.is_live(row) ? job.classifier_input_gradient.row(row)[i] : 0;
    float of_raw = 0;
    if (rows.is_live(row) && !is_labelled_row(rows, row)) {
      of_mean += job.latent.next.in_gradient.row(row)[i];
      // The prior's density depends on z less its mean.
      for (Index c = static_cast<Index>(row) * job.n_classes; c < static_cast<Index>(row + 1) * job.n_classes;
           ++c) {
        of_mean += job.u_input_gradient.row(c)[i] - job.z_head_gradient.row(c)[i];
      }
      const Posterior q = job.latent.posterior(row, i);
      of_raw = q.raw_gradient(of_mean, rows.header->noise.latent_at(rows.cells[row], i), 0) -
               0.5F * rows.header->loss_scale * q.slope / q.variance;
    }
    job.latent.head.out_gradient.row(row)[i] = of_mean;
    job.latent.head.out_gradient.row(row)[n_latent + i] = of_raw;
  }
}

__global__ void cross_entropy_kernel(PassRows rows, CrossEntropyJob job) {
  const int row = row_of_warp();
  if (row >= rows.size()) return;
  const float* const logits = job.logits.row(row);
  float largest = -INFINITY;
  for (int c = thread_x(); c < job.n_classes; c += warp_lanes) largest = fmaxf(largest, logits[c]);
  largest = over_warp(largest, Largest());
  float total = 0;
  for (int c = thread_x(); c < job.n_classes; c += warp_lanes) total += expf(logits[c] - largest);
  const float log_total = largest + logf(over_warp(total));
  const int own = job.codes[static_cast<Index>(row) * job.n_codes];
  const StepHeader& header = *rows.header;
  const float scale = header.loss_scale * (job.is_adversary ? adversary_weight(header.kl_weight) : 1);
  for (int c = thread_x(); c < job.n_classes; c += warp_lanes) {
    const float error =
        expf(logits[c] - log_total) - wanted_probability(c == own, job.wants_own, job.n_classes);
    job.gradient.row(row)[c] = rows.is_live(row) ? scale * error : 0;
  }
  if (thread_x() == 0 && job.losses != nullptr) job.losses[row] = log_total - logits[own];
}

}  // namespace

void cross_entropy(cudaStream_t stream, const PassRows& rows, const CrossEntropyJob& job) {
  launch_warps(stream, rows.size(), cross_entropy_kernel, rows, job);
}

void spread_latent(cudaStream_t stream, const PassRows& rows, const ClassJob& job) {
  launch_warps(stream, rows.size(), spread_kernel, rows, job);
}

void mix_classes(cudaStream_t stream, const PassRows& rows, const ClassJob& job) {
  launch_warps(stream, rows.size(), mix_kernel, rows, job);
}

void collect_latent_gradient(cudaStream_t stream, const PassRows& rows, const ClassJob& job) {
  launch_warps(stream, rows.size(), collect_kernel, rows, job);
}

}  // namespace syncyte::cuda
