#include "engine/cuda/kernels/threads.cuh"

namespace syncyte::cuda {
namespace {

constexpr int update_threads = 256;
template <class T>
using WarpScratch = Scratch<T, update_threads / warp_lanes>;

__device__ Index first_element() {
  return static_cast<Index>(blockIdx.x) * update_threads + threadIdx.x;
}
__device__ Index element_step() {
  return static_cast<Index>(gridDim.x) * update_threads;
}

unsigned update_blocks(Index n) {
  return std::min<unsigned>(max_update_blocks, blocks_for(n, Index{vector_floats} * update_threads));
}

// Visits the start of each of the thread's vectors that is not frozen.
template <class Visit>
__device__ void for_trained(const UpdateJob& job, const Visit& visit) {
  for (Index i = vector_floats * first_element(); i < job.n_weights; i += vector_floats * element_step()) {
    if (job.frozen == nullptr || job.frozen[i / panel_width] == 0) visit(i);
  }
}

// One block.
__global__ void __launch_bounds__(update_threads) tally_kernel(PassRows rows, TallyJob job) {
  __shared__ WarpScratch<double> scratch;
  double cells = 0;
  double reconstruction = 0;
  double kl = 0;
  double library_kl = 0;
  double proteins = 0;
  for (int row = thread_x(); row < rows.size(); row += update_threads) {
    if (!rows.is_live(row)) continue;
    cells += 1;
    reconstruction += job.reconstruction[row];
    if (job.kl != nullptr) kl += job.kl[row];
    if (job.protein_kl != nullptr) kl += job.protein_kl[row];
    if (job.protein_reconstruction != nullptr) proteins += job.protein_reconstruction[row];
    if (job.library_kl != nullptr) library_kl += job.library_kl[row];
  }
  const StepHeader& header = *rows.header;
  LossTerms sums = header.given;
  sums.cells += over_block(cells, scratch.data());
  sums.reconstruction += over_block(reconstruction + proteins, scratch.data());
  if (job.protein_reconstruction != nullptr) sums.proteins += over_block(proteins, scratch.data());
  sums.kl_latent += over_block(kl, scratch.data());
  if (job.library_kl != nullptr)
    (job.library_has_kl_weight ? sums.kl_latent : sums.kl_library) += over_block(library_kl, scratch.data());
  const auto over_labelled = [&](int term) {
    double sum = 0;
    for (int row = thread_x(); row < rows.size(); row += update_threads)
      sum += job.label_tallies[3 * static_cast<Index>(row) + term];
    return over_block(sum, scratch.data());
  };
  if (job.label_tallies != nullptr) {
    sums.classified = over_labelled(0);
    sums.classification = over_labelled(1);
    sums.correct = over_labelled(2);
  }
  if (thread_x() != 0) return;
  if (job.total != nullptr) *job.total += sums;
  *job.of_pass = {sums, sums.loss(header.kl_weight)};
  job.extras[0] = static_cast<float>(sums.loss(1) / header.cells);
  job.extras[1] = header.stop_vote;
  job.extras[2] = header.checkpoint_vote;
}

__global__ void __launch_bounds__(update_threads) squares_kernel(UpdateJob job) {
  __shared__ WarpScratch<float> scratch;
  float squares = 0;
  for_trained(job, [&](Index i) {
    for (const float gradient : Four::at(job.sums + i)) squares += gradient * gradient;
  });
  squares = over_block(squares, scratch.data());
  if (thread_x() == 0) job.partial_squares[blockIdx.x] = squares;
}

__device__ void conclude_step(const UpdateJob& job, const float* extras, bool refused) {
  *job.outcome = {extras[0], extras[1], extras[2], refused ? 1 : 0};
  StepSums& total = *job.of_steps;
  total.terms += job.of_pass->terms;
  total.weighted_loss += job.of_pass->weighted_loss;
}

// It has the grid of squares_kernel. Every block adds up the same partial sums, and so comes to the same
// verdict.
__global__ void __launch_bounds__(update_threads) adam_kernel(UpdateJob job) {
  __shared__ WarpScratch<float> scratch;
  float squares = 0;
  for (unsigned block = threadIdx.x; block < gridDim.x; block += update_threads)
    squares += job.partial_squares[block];
  const float length = sqrtf(over_block(squares, scratch.data()));
  const float* const block_statistics = job.sums + job.n_weights;
  const float* const extras = block_statistics + job.n_statistics;
  const bool refused = !is_usable(length) || !(fabsf(extras[0]) < INFINITY);
  if (first_element() == 0) conclude_step(job, extras, refused);
  if (refused) return;

  const AdamRule usual = job.header->adam;
  const float scale = clipping_factor(length, job.gradient_clip);
  for_trained(job, [&](Index i) {
    const AdamRule rule = i < job.first_adversary_weight ? usual : usual.for_adversary();
    const Four gradients = scale * Four::at(job.sums + i);
    Four weights = Four::at(job.weights + i);
    Four first = Four::at(job.first_moments + i);
    Four second = Four::at(job.second_moments + i);
    for (int j = 0; j < vector_floats; ++j) rule.update(gradients[j], weights[j], first[j], second[j]);
    weights.store(job.weights + i);
    first.store(job.first_moments + i);
    second.store(job.second_moments + i);
  });
  for (Index i = first_element(); job.updates_statistics && i < job.n_statistics; i += element_step()) {
    if (job.frozen_statistics != nullptr && job.frozen_statistics[i] != 0) continue;
    job.statistics[i] += batch_norm_momentum * (block_statistics[i] / job.header->blocks - job.statistics[i]);
  }
}

__global__ void reorder_kernel(const float* from, float* to, MatrixOrder matrix, bool to_rows) {
  for (Index i = vector_floats * first_element(); i < matrix.rows * matrix.panels * panel_width;
       i += vector_floats * element_step()) {
    const Index row = i / panel_width / matrix.panels;
    const Index panel = i / panel_width % matrix.panels;
    const Index in_rows = matrix.row_place(row, panel) + i % panel_width;
    const Index in_panels = matrix.panel_place(row, panel) + i % panel_width;
    Four::at(from + (to_rows ? in_panels : in_rows)).store(to + (to_rows ? in_rows : in_panels));
  }
}

}  // namespace

void tally(cudaStream_t stream, const PassRows& rows, const TallyJob& job) {
  launch(stream, 1, update_threads, tally_kernel, rows, job);
}

void update_weights(cudaStream_t stream, const UpdateJob& job) {
  launch(stream, update_blocks(job.n_weights), update_threads, squares_kernel, job);
  launch(stream, update_blocks(job.n_weights), update_threads, adam_kernel, job);
}

void reorder(cudaStream_t stream, const float* from, float* to, const MatrixOrder& matrix, bool to_rows) {
  launch(stream, update_blocks(matrix.rows * matrix.panels * panel_width), update_threads, reorder_kernel,
         from, to, matrix, to_rows);
}

}  // namespace syncyte::cuda
