#include "threads.cuh"

namespace syncyte::cuda {
namespace {

// A row's nonzeros are dealt to several slices of threads, so that more of their loads are in flight at once.
constexpr int gather_units = 64;
constexpr int gather_slices = 4;

__global__ void features_kernel(PassRows rows, FeatureJob job) {
  const int row = row_of_warp();
  if (row >= rows.size()) return;
  const int n = job.n_continuous + (job.embedding.data == nullptr ? 0 : static_cast<int>(embedding_width));
  for (int j = thread_x(); j <= n; j += warp_lanes) {
    float value = 1;
    if (j < job.n_continuous) {
      value = job.continuous[static_cast<Index>(row) * job.n_continuous + j];
    } else if (j < n) {
      value = job.embedding.row(
          job.codes[static_cast<Index>(row) * job.n_codes + batch_column])[j - job.n_continuous];
    }
    job.out.row(row)[j] = value;
  }
}

__global__ void __launch_bounds__(gather_units* gather_slices)
    gather_kernel(DecodedRows decoded, int n_genes, int n_tail, Grid weights, int width, Grid out) {
  __shared__ Scratch<float, gather_units * gather_slices> scratch;
  const Index row = blockIdx.x;
  const int unit = static_cast<int>(blockIdx.y) * gather_units + thread_x();
  float sum = 0;
  if (unit < width) {
    const int* const genes = decoded.genes + row * decoded.max_nonzeros;
    const float* const values = decoded.values + row * decoded.max_nonzeros;
    const int n = decoded.n_nonzeros[row];
#pragma unroll 8
    for (int i = thread_y(); i < n; i += gather_slices) sum += values[i] * weights.row(genes[i])[unit];
    for (int i = n_genes + thread_y(); i < n_genes + n_tail; i += gather_slices)
      sum += decoded.log_counts.row(row)[i] * weights.row(i)[unit];
  }
  sum = over_column(sum, scratch.data());
  if (unit < width && thread_y() == 0) out.row(row)[unit] = sum;
}

}  // namespace

void write_features(cudaStream_t stream, const PassRows& rows, const FeatureJob& job) {
  launch_warps(stream, rows.size(), features_kernel, rows, job);
}

void gather_genes(cudaStream_t stream, const PassRows& rows, const DecodedRows& decoded, int n_genes,
                  int n_tail, Grid weights, int width, Grid out) {
  launch(stream, dim3(rows.size(), blocks_for(width, gather_units)), dim3(gather_units, gather_slices),
         gather_kernel, decoded, n_genes, n_tail, weights, width, out);
}

}  // namespace syncyte::cuda
