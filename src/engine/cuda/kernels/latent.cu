// The narrow middle of a network, with a warp for each row.
#include "engine/cuda/kernels/threads.cuh"

namespace syncyte::cuda {
namespace {

constexpr int latent_threads = warp_lanes * rows_per_block;

// The lanes are a strip of the outputs, times a few slices of the inputs.
__device__ void map_row(const SmallMap& map, int row) {
  constexpr int slices = warp_lanes / strip_vectors;
  const int slice = thread_x() / strip_vectors;
  const float* const inputs = map.in.row(row);
  for (int first = 0; first < map.outputs; first += strip_width) {
    const int unit = first + vector_floats * (thread_x() % strip_vectors);
    Four sum{};
#pragma unroll 8
    for (int i = slice; unit < map.outputs && i < map.inputs; i += slices)
      sum = sum + inputs[i] * Four::at(map.weights.row(i) + unit);
    for (int distance = strip_vectors; distance < warp_lanes; distance *= 2)
      sum = Four::of([&](int i) { return sum[i] + __shfl_xor_sync(all_lanes, sum[i], distance); });
    if (slice > 0 || unit >= map.outputs) continue;
    (map.bias == nullptr ? sum : sum + Four::at(map.bias + unit)).store(map.out.row(row) + unit);
  }
  __syncwarp();
}

// Lane i % 32 writes the gradient of input i.
__device__ void map_row_backward(const SmallMap& map, int row) {
  for (int i = thread_x(); map.outputs > 0 && i < map.inputs; i += warp_lanes) {
    Four sum{};
#pragma unroll 4
    for (int unit = 0; unit < map.outputs; unit += vector_floats)
      sum = sum + Four::at(map.out_gradient.row(row) + unit) * Four::at(map.weights.row(i) + unit);
    map.in_gradient.row(row)[i] = sum[0] + sum[1] + (sum[2] + sum[3]);
  }
}

// Once z is in its place.
__device__ void enter_next(const LatentJob& job, int row) {
  for (int j = thread_x(); job.n_latent + j < job.next.inputs; j += warp_lanes)
    job.z(row)[job.n_latent + j] = job.facts.feature(row, j);
  __syncwarp();
  map_row(job.next, row);
}

__global__ void __launch_bounds__(latent_threads, 4) map_kernel(int n_rows, SmallMap map) {
  if (row_of_warp() < n_rows) map_row(map, row_of_warp());
}

__global__ void __launch_bounds__(latent_threads, 4) map_backward_kernel(int n_rows, SmallMap map) {
  if (row_of_warp() < n_rows) map_row_backward(map, row_of_warp());
}

__device__ void move_row(const ColumnMove& move, int row) {
  for (int i = thread_x(); i < move.width; i += warp_lanes)
    move.to.row(row)[i] = move.from.row(row)[i] + (move.adds ? move.to.row(row)[i] : 0);
}

__global__ void move_kernel(int n_rows, ColumnMove first, ColumnMove second) {
  if (row_of_warp() >= n_rows) return;
  move_row(first, row_of_warp());
  __syncwarp();
  move_row(second, row_of_warp());
}

__global__ void __launch_bounds__(latent_threads, 4) cross_kernel(PassRows rows, int n_drawn, LatentJob job) {
  const int row = row_of_warp();
  if (row >= rows.size()) return;
  map_row(job.head, row);
  if (row >= n_drawn) return;
  float kl = 0;
  for (int i = thread_x(); i < job.n_latent; i += warp_lanes) {
    float z = 0;
    if (rows.is_live(row)) {
      const Posterior q = job.posterior(row, i);
      z = q.draw(rows.noise(row).latent_at(rows.cell(row), i));
      kl += q.kl();
    }
    job.z(row)[i] = z;
  }
  kl = over_warp(kl);
  if (thread_x() == 0) job.kl[row] = kl;
  enter_next(job, row);
}

__global__ void __launch_bounds__(latent_threads, 4) cross_backward_kernel(PassRows rows, LatentJob job) {
  const int row = row_of_warp();
  if (row >= rows.size()) return;
  const StepHeader& header = *rows.header;
  map_row_backward(job.next, row);
  for (int i = thread_x(); i < job.n_latent; i += warp_lanes) {
    float of_mean = 0;
    float of_raw = 0;
    if (rows.is_live(row)) {
      const Posterior q = job.posterior(row, i);
      const float of_z = job.next.in_gradient.row(row)[i];
      const float kl_scale =
          header.kl_weight * header.loss_scale * (job.kl_weights == nullptr ? 1 : job.kl_weights[row]);
      of_mean = q.mean_gradient(of_z, kl_scale);
      of_raw = q.raw_gradient(of_z, rows.noise(row).latent_at(rows.cell(row), i), kl_scale);
    }
    job.head.out_gradient.row(row)[i] = of_mean;
    job.head.out_gradient.row(row)[job.n_latent + i] = of_raw;
  }
  __syncwarp();
  map_row_backward(job.head, row);
}

__global__ void __launch_bounds__(latent_threads, 4)
    posteriors_kernel(int n_rows, LatentJob job, float* posteriors) {
  const int row = row_of_warp();
  if (row >= n_rows) return;
  map_row(job.head, row);
  float* const means = posteriors + static_cast<Index>(row) * job.n_latent;
  for (int i = thread_x(); i < job.n_latent; i += warp_lanes) {
    const Posterior q = job.posterior(row, i);
    means[i] = q.mean;
    means[static_cast<Index>(n_rows) * job.n_latent + i] = q.variance;
  }
}

__global__ void __launch_bounds__(latent_threads, 4) leave_kernel(int n_rows, LatentJob job, const float* z) {
  const int row = row_of_warp();
  if (row >= n_rows) return;
  for (int i = thread_x(); i < job.n_latent; i += warp_lanes)
    job.z(row)[i] = z[static_cast<Index>(row) * job.n_latent + i];
  enter_next(job, row);
}

__device__ Normal library_prior(const LibraryJob& job, Index row) {
  const int batch = job.facts.codes[row * job.facts.n_codes + batch_column];
  return {job.prior_means[batch], job.prior_variances[batch]};
}

__device__ Posterior library_posterior(const LibraryJob& job, int row) {
  return {job.head.out.row(row)[0], job.head.out.row(row)[1], job.activation};
}

__global__ void __launch_bounds__(latent_threads, 4) library_kernel(PassRows rows, LibraryJob job) {
  const int row = row_of_warp();
  if (row >= rows.size()) return;
  map_row(job.head, row);
  if (thread_x() != 0) return;
  job.sizes[row] = job.kl[row] = 0;
  if (!rows.is_live(row)) return;
  const Posterior q = library_posterior(job, row);
  job.sizes[row] = job.observed[row] >= 0 ? expf(q.draw(rows.noise(row).library(rows.cell(row)))) : NAN;
  job.kl[row] = q.kl(library_prior(job, row));
}

__global__ void __launch_bounds__(latent_threads, 4) library_backward_kernel(PassRows rows, LibraryJob job) {
  const int row = row_of_warp();
  if (row >= rows.size()) return;
  float* const gradient = job.head.out_gradient.row(row);
  if (thread_x() == 0) gradient[0] = gradient[1] = 0;
  if (thread_x() == 0 && rows.is_live(row)) {
    const Posterior q = library_posterior(job, row);
    const Normal prior = library_prior(job, row);
    const float kl_scale = rows.header->loss_scale * (job.has_kl_weight ? rows.header->kl_weight : 1);
    gradient[0] = q.mean_gradient(job.log_gradients[row], kl_scale, prior);
    gradient[1] =
        q.raw_gradient(job.log_gradients[row], rows.noise(row).library(rows.cell(row)), kl_scale, prior);
  }
  __syncwarp();
  map_row_backward(job.head, row);
}

}  // namespace

void draw_library(cudaStream_t stream, const PassRows& rows, const LibraryJob& job) {
  launch_warps(stream, rows.size(), library_kernel, rows, job);
}

void draw_library_backward(cudaStream_t stream, const PassRows& rows, const LibraryJob& job) {
  launch_warps(stream, rows.size(), library_backward_kernel, rows, job);
}

void map_rows(cudaStream_t stream, int n_rows, const SmallMap& map) {
  launch_warps(stream, n_rows, map_kernel, n_rows, map);
}

void map_rows_backward(cudaStream_t stream, int n_rows, const SmallMap& map) {
  launch_warps(stream, n_rows, map_backward_kernel, n_rows, map);
}

void move_columns(cudaStream_t stream, int n_rows, const ColumnMove& first, const ColumnMove& second) {
  launch_warps(stream, n_rows, move_kernel, n_rows, first, second);
}

void cross_latent(cudaStream_t stream, const PassRows& rows, const LatentJob& job) {
  launch_warps(stream, rows.size(), cross_kernel, rows, rows.unlabelled().size(), job);
}

void cross_latent_backward(cudaStream_t stream, const PassRows& rows, const LatentJob& job) {
  launch_warps(stream, rows.size(), cross_backward_kernel, rows, job);
}

void write_posteriors(cudaStream_t stream, int n_rows, const LatentJob& job, float* posteriors) {
  launch_warps(stream, n_rows, posteriors_kernel, n_rows, job, posteriors);
}

void leave_latent(cudaStream_t stream, int n_rows, const LatentJob& job, const float* z) {
  launch_warps(stream, n_rows, leave_kernel, n_rows, job, z);
}

}  // namespace syncyte::cuda
