// The way in, with a block of threads for each cell. A row's nonzeros are dealt to the warps, so that more of
// their loads are in flight at once.
#include "engine/cuda/kernels/records.cuh"

namespace syncyte::cuda {
namespace {

constexpr int gather_warps = 4;
constexpr int gather_threads = gather_warps * warp_lanes;

__device__ int gather_thread() {
  return thread_y() * warp_lanes + thread_x();
}

// For `n` kinds of count, of which some may be left out of `counts`. Every warp works it out.
__device__ float factor_of_row(const GeneJob& job, const float* counts, Range entries, int n) {
  if (!job.divides_by_mean) return 1;
  float total = 0;
  for (Index i = entries.begin + thread_x(); i < entries.end; i += warp_lanes) total += fmaxf(0, counts[i]);
  return factor_of_counts(over_warp(total), n);
}

__device__ void gather_row(const GeneJob& job, Index row) {
  __shared__ Scratch<Four, gather_threads> scratch;
  const SparseRows& sparse = job.rows;
  const Range entries = sparse.entries[row];
  const bool has_dense = job.dense.data != nullptr;
  const float of_genes = factor_of_row(job, sparse.counts, entries, job.n_genes);
  const int n_proteins = job.facts.n_proteins;
  const float* const proteins = job.facts.proteins + row * n_proteins;
  const float of_proteins = factor_of_row(job, proteins, {0, n_proteins}, n_proteins);
  const auto other_input = [&](int j) {
    return j < n_proteins ? log1pf(of_proteins * fmaxf(0, proteins[j]))
                          : job.facts.feature(row, j - n_proteins);
  };
  const int n_others = n_proteins + job.n_features;
  for (Index entry = entries.begin + gather_thread(); entry < entries.end; entry += gather_threads) {
    const float value = sparse.log_counts[entry] = log1pf(of_genes * sparse.counts[entry]);
    if (has_dense) job.dense.row(row)[sparse.genes[entry]] = value;
  }
  for (int j = gather_thread(); has_dense && j < n_others; j += gather_threads)
    job.dense.row(row)[job.n_genes + j] = other_input(j);
  __syncthreads();

  for (int first = 0; first < job.width; first += vector_floats * warp_lanes) {
    const int unit = first + vector_floats * thread_x();
    Four sum{};
    if (unit < job.width) {
#pragma unroll 8
      for (Index entry = entries.begin + thread_y(); entry < entries.end; entry += gather_warps)
        sum = sum + sparse.log_counts[entry] * Four::at(job.weights.row(sparse.genes[entry]) + unit);
      for (int j = thread_y(); j < n_others; j += gather_warps)
        sum = sum + other_input(j) * Four::at(job.weights.row(job.n_genes + j) + unit);
    }
    sum = over_column(sum, scratch.data());
    if (unit < job.width && thread_y() == 0) sum.store(job.out.row(row) + unit);
  }
}

// Left to aim for more blocks on a multiprocessor, ptxas spills registers.
__global__ void __launch_bounds__(gather_threads, 5) gather_kernel(GeneJob job) {
  gather_row(job, blockIdx.x);
}

// While one warp reads the record, the others clear the dense row.
__global__ void __launch_bounds__(gather_threads, 5)
    read_kernel(PassRows rows, const __grid_constant__ DecodeJob decode, GeneJob job) {
  const int row = static_cast<int>(blockIdx.x);
  if (thread_y() == 0) {
    read_record(rows, decode, job, row);
  } else if (job.dense.data != nullptr) {
    for (int gene = vector_floats * (gather_thread() - warp_lanes); gene < job.n_genes;
         gene += vector_floats * (gather_threads - warp_lanes))
      Four{}.store(job.dense.row(row) + gene);
  }
  __syncthreads();
  gather_row(job, row);
}

__global__ void places_kernel(PassRows rows, const Index* places, Index first_word, Index* by_cell) {
  const int row = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (row < rows.size() && rows.is_live(row)) by_cell[rows.cells[row]] = first_word + places[row];
}

}  // namespace

void gather_genes(cudaStream_t stream, int n_rows, const GeneJob& job) {
  launch(stream, n_rows, dim3(warp_lanes, gather_warps), gather_kernel, job);
}

void read_genes(cudaStream_t stream, const PassRows& rows, const DecodeJob& decode, const GeneJob& job) {
  launch(stream, rows.size(), dim3(warp_lanes, gather_warps), read_kernel, rows, decode, job);
}

void note_places(cudaStream_t stream, const PassRows& rows, const Index* places, Index first_word,
                 Index* by_cell) {
  launch(stream, blocks_for(rows.size(), warp_lanes), warp_lanes, places_kernel, rows, places, first_word,
         by_cell);
}

}  // namespace syncyte::cuda
