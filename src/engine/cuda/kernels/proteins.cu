// From the protein heads' outputs to their gradients, with a warp for each cell.
#include "engine/cuda/kernels/scalar_math.cuh"

namespace syncyte::cuda {
namespace {

#include "engine/protein_terms-inl.hpp"

__global__ void __launch_bounds__(warp_lanes* rows_per_block, 2)
    proteins_kernel(PassRows rows, const __grid_constant__ ProteinJob job) {
  const int row = row_of_warp();
  if (row >= rows.size()) return;
  const CellFacts& facts = job.facts;
  const int batch = facts.codes[static_cast<Index>(row) * facts.n_codes + batch_column];
  float reconstruction = 0;
  float kl = 0;
  for (int p = thread_x(); p < facts.n_proteins; p += warp_lanes) {
    ProteinTerms terms{};
    if (rows.is_live(row)) {
      ByProteinInput<float> inputs;
#pragma unroll
      for (int i = 0; i < protein_input::count; ++i)
        inputs[i] = job.inputs[i].row(i < protein_input::first_table ? row : batch)[p];
      terms = protein_terms(facts.proteins[static_cast<Index>(row) * facts.n_proteins + p],
                            rows.noise(row).background_at(rows.cell(row), p), inputs,
                            rows.header->loss_scale * rows.header->kl_weight);
    }
#pragma unroll
    for (int i = 0; i < protein_input::count; ++i) job.gradients[i].row(row)[p] = terms.gradients[i];
    reconstruction += terms.reconstruction;
    kl += terms.kl;
  }
  reconstruction = over_warp(reconstruction);
  kl = over_warp(kl);
  if (thread_x() != 0) return;
  job.reconstruction[row] = reconstruction;
  job.kl[row] = kl;
}

}  // namespace

void score_proteins(cudaStream_t stream, const PassRows& rows, const ProteinJob& job) {
  launch_warps(stream, rows.size(), proteins_kernel, rows, job);
}

}  // namespace syncyte::cuda
