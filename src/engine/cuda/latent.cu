
#include "threads.cuh"

namespace syncyte::cuda {
namespace {

__global__ void draw_kernel(PassRows rows, LatentJob job) {
  const int row = row_of_warp();
  if (row >= rows.size()) return;
  float kl = 0;
  for (int i = thread_x(); i < job.n_latent; i += warp_lanes) {
    float z = 0;
    if (rows.is_live(row)) {
      const Posterior q = job.posterior(row, i);
      z = q.draw(rows.noise(row).latent_at(rows.cell(row), i));
      kl += q.kl();
    }
    job.z.row(row)[i] = z;
  }
  kl = over_warp(kl);
  if (thread_x() == 0) job.kl[row] = kl;
}

__global__ void draw_backward_kernel(PassRows rows, LatentJob job, Grid z_gradient, Grid head_gradient) {
  const int row = row_of_warp();
  if (row >= rows.size()) return;
  const StepHeader& header = *rows.header;

  for (int i = thread_x(); i < job.n_latent; i += warp_lanes) {
    float of_mean = 0;
    float of_raw = 0;
    if (rows.is_live(row)) {
      const Posterior q = job.posterior(row, i);
      const float kl_scale =
          header.kl_weight * header.loss_scale * (job.kl_weights == nullptr ? 1 : job.kl_weights[row]);
      of_mean = q.mean_gradient(z_gradient.row(row)[i], kl_scale);
      of_raw = q.raw_gradient(z_gradient.row(row)[i], rows.noise(row).latent_at(rows.cell(row), i), kl_scale);
    }
    head_gradient.row(row)[i] = of_mean;
    head_gradient.row(row)[job.n_latent + i] = of_raw;
  }
}

__global__ void posteriors_kernel(PassRows rows, LatentJob job, float* means, float* variances) {
  const int row = row_of_warp();
  if (row >= rows.size()) return;
  for (int i = thread_x(); i < job.n_latent; i += warp_lanes) {
    const Posterior q = job.posterior(row, i);
    means[static_cast<Index>(row) * job.n_latent + i] = q.mean;
    variances[static_cast<Index>(row) * job.n_latent + i] = q.variance;
  }
}

}  // namespace

void draw_latent(cudaStream_t stream, const PassRows& rows, const LatentJob& job) {
  launch_warps(stream, rows.size(), draw_kernel, rows, job);
}

void latent_backward(cudaStream_t stream, const PassRows& rows, const LatentJob& job, Grid z_gradient,
                     Grid head_gradient) {
  launch_warps(stream, rows.size(), draw_backward_kernel, rows, job, z_gradient, head_gradient);
}

void write_posteriors(cudaStream_t stream, const PassRows& rows, const LatentJob& job, float* means,
                      float* variances) {
  launch_warps(stream, rows.size(), posteriors_kernel, rows, job, means, variances);
}

}  // namespace syncyte::cuda
