// Decoded expression, and what differential expression makes of it.
#include "engine/cuda/kernels/threads.cuh"

namespace syncyte::cuda {
namespace {

constexpr int express_threads = 128;
constexpr int sample_slices = 8;
template <class T>
using SampleScratch = Scratch<T, warp_lanes * sample_slices>;

// A block for each row.
__global__ void __launch_bounds__(express_threads) express_kernel(ExpressionJob job) {
  __shared__ Scratch<float, express_threads / warp_lanes> scratch;
  const Index row = blockIdx.x;
  float* const values = job.logits.values.row(row);
  const auto logit = [&](Index gene) { return values[gene] + job.logits.bias[gene]; };
  float largest = -INFINITY;
  float total = 0;
  if (!job.has_size_factor) {
    for (int gene = thread_x(); gene < job.n_genes; gene += express_threads)
      largest = fmaxf(largest, logit(gene));
    largest = over_block(largest, scratch.data(), Largest());
    for (int gene = thread_x(); gene < job.n_genes; gene += express_threads)
      total += expf(logit(gene) - largest);
    total = over_block(total, scratch.data());
  }
  const auto rho = [&](Index gene) {
    const float x = logit(gene);
    return job.has_size_factor ? fmaxf(0, x) + log1pf(expf(-fabsf(x))) : expf(x - largest) / total;
  };
  for (int i = thread_x(); i < job.n_chosen; i += express_threads)
    job.sums[row * job.n_chosen + i] += job.factors[row] * rho(job.chosen[i]);
  for (int gene = thread_x(); job.sums == nullptr && gene < job.n_genes; gene += express_threads)
    values[gene] = rho(gene);
}

// A thread's part of a kernel that has a lane for each gene, and deals the samples to the warps.
struct GeneColumn {
  __device__ explicit GeneColumn(const Sides& sides)
      : gene(static_cast<int>(blockIdx.x) * warp_lanes + thread_x()),
        end(gene < sides.n_genes ? sides.n_samples : 0),
        speaks(gene < sides.n_genes && thread_y() == 0) {}

  template <class Visit>
  __device__ void for_samples(const Visit& visit) const {
#pragma unroll 4
    for (int sample = thread_y(); sample < end; sample += sample_slices) visit(sample);
  }

  int gene;
  int end;
  bool speaks;
};

__device__ float largest_of_column(float value) {
  __shared__ SampleScratch<float> scratch;
  return over_column(value, scratch.data(), Largest());
}

__device__ double sum_of_column(double value) {
  __shared__ SampleScratch<double> scratch;
  return over_column(value, scratch.data());
}

__global__ void __launch_bounds__(warp_lanes* sample_slices) largest_kernel(Sides sides, float* by_gene) {
  const GeneColumn own(sides);
  const Grid side = blockIdx.y == 0 ? sides.first : sides.second;
  float largest = 0;
  own.for_samples([&](int sample) { largest = fmaxf(largest, side.row(sample)[own.gene]); });
  largest = largest_of_column(largest);
  if (own.speaks) by_gene[blockIdx.y * sides.n_genes + own.gene] = largest;
}

// Unsigned integers in the order of the floats.
__device__ unsigned rank_key(float value) {
  const unsigned bits = __float_as_uint(value);
  return bits >> 31U == 0 ? bits | 1U << 31U : ~bits;
}

// The lower middle value is built up a bit at a time, by counting those that are below it. With an even
// number of samples, it is averaged with the next.
__device__ double median_of_column(const GeneColumn& own, Grid values, int n) {
  const auto count_below = [&](unsigned key) {
    int count = 0;
    own.for_samples([&](int sample) { count += rank_key(values.row(sample)[own.gene]) < key ? 1 : 0; });
    return static_cast<int>(sum_of_column(count));
  };
  unsigned key = 0;
  for (unsigned bit = 1U << 31U; bit != 0; bit >>= 1U) key |= count_below(key | bit) <= (n - 1) / 2 ? bit : 0;
  const float lower = __uint_as_float(key >> 31U == 0 ? ~key : key & ~(1U << 31U));
  float minus_next = -INFINITY;
  own.for_samples([&](int sample) {
    const float value = values.row(sample)[own.gene];
    if (rank_key(value) > key) minus_next = fmaxf(minus_next, -value);
  });
  const float next = -largest_of_column(minus_next);
  return count_below(key + 1) > n / 2 ? lower : 0.5 * (double{lower} + next);
}

__global__ void __launch_bounds__(warp_lanes* sample_slices, 2)
    compare_kernel(Sides sides, ChangeTest test, GeneChange* by_gene) {
  const GeneColumn own(sides);
  double first = 0;
  double second = 0;
  double sum = 0;
  double squares = 0;
  int above = 0;
  int below = 0;
  float most = -INFINITY;
  float minus_least = -INFINITY;
  own.for_samples([&](int sample) {
    float& place = sides.first.row(sample)[own.gene];
    const float x = place;
    const float y = sides.second.row(sample)[own.gene];
    first += x;
    second += y;
    above += (test.is_change ? x + test.pseudocount >= test.fold * (y + test.pseudocount) : x > y) ? 1 : 0;
    if (!test.is_change) return;
    below += test.fold * (x + test.pseudocount) < y + test.pseudocount ? 1 : 0;
    const float change = place = log2f((x + test.offset()) / (y + test.offset()));
    sum += change;
    squares += double{change} * change;
    most = fmaxf(most, change);
    minus_least = fmaxf(minus_least, -change);
  });

  const auto mean_of = [&](double value) { return sum_of_column(value) / sides.n_samples; };
  const double share_above = mean_of(above);
  GeneChange result{fmax(share_above, mean_of(below)), mean_of(first), mean_of(second)};
  if (test.is_change) {
    const double mean = mean_of(sum);
    result.fold_change = {mean, median_of_column(own, sides.first, sides.n_samples),
                          sqrt(fmax(0.0, mean_of(squares) - mean * mean)), -largest_of_column(minus_least),
                          largest_of_column(most)};
  }
  if (own.speaks) by_gene[own.gene] = result;
}

}  // namespace

void express(cudaStream_t stream, int n_rows, const ExpressionJob& job) {
  launch(stream, n_rows, express_threads, express_kernel, job);
}

void find_largest(cudaStream_t stream, const Sides& sides, float* largest) {
  launch(stream, dim3(blocks_for(sides.n_genes, warp_lanes), 2), dim3(warp_lanes, sample_slices),
         largest_kernel, sides, largest);
}

void compare_genes(cudaStream_t stream, const Sides& sides, const ChangeTest& test, GeneChange* by_gene) {
  launch(stream, blocks_for(sides.n_genes, warp_lanes), dim3(warp_lanes, sample_slices), compare_kernel,
         sides, test, by_gene);
}

}  // namespace syncyte::cuda
