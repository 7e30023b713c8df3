#pragma once

#include "inference/expression/comparisons.hpp"
#include "inference/gene_comparison.hpp"
#include "inference/model_job.hpp"

namespace syncyte {

// All that `de` needs of the cells, from one pass over their counts. A stratum keeps its sums by gene, and
// the posteriors of a pool of its cells, no more than one side of a comparison has samples.
class DeStrata {
 public:
  // Collective over the world.
  DeStrata(ModelJob& job, const DeRequest& request, const ComparisonPlan& plan);

  // The samples and sums of these strata together. `number` keys the randomness. Any thread may call it.
  ComparisonSide side(std::span<const Index> strata, Index number) const;

 private:
  Range pool_of(Index stratum) const { return {pool_starts_[stratum], pool_starts_[stratum + 1]}; }
  void require_memory() const;
  void choose_pools();
  void add_to_sums(Index stratum, CountRow row, std::span<const float> proteins);
  void read_slab(const RowSlab& slab);
  void append_covariates(Index cell, std::vector<std::int32_t>& codes, std::vector<float>& continuous) const;

  ModelJob& job_;
  const DeRequest& request_;
  const ComparisonPlan& plan_;
  CellColumns columns_;
  Index n_proteins_;
  Index n_genes_;  // with the proteins, which follow them
  Index n_latent_;
  std::vector<Index> pool_starts_;  // by stratum, and the end
  std::vector<Index> pool_;         // cells, rising within a stratum
  std::vector<float> posteriors_;   // by pool cell: its means, then its variances
  std::vector<double> sums_;        // [strata, genes, kinds of sum]
};

}  // namespace syncyte
