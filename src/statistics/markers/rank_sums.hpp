#pragma once

#include "atlas/counts/row_reader.hpp"
#include "statistics/markers/value_runs.hpp"

// The sums from which scanpy's tests of marker genes follow. The genes are cut into blocks, each of which
// belongs to one thread of one rank. Every sum is taken in the order of the values, so neither changes a bit
// of it.
namespace syncyte {

// Cells are ranked among the baseline of their part.
struct RankedStratum {
  Index part = 0;
  bool is_baseline = false;
  bool is_needed = false;
};

struct RankDesign {
  std::function<Index(Index cell)> stratum_of;
  std::vector<RankedStratum> strata;
  Index n_parts = 0;
  double target_sum = 0;
  bool counts_ties_with_baseline = false;
};

// Of one gene, over the cells of a stratum that have it.
struct alignas(32) StratumSums {
  std::uint64_t twice_rank =
      0;  // for each cell, twice the baseline's lower nonzeros, and once its equal ones
  double n = 0;
  double sum = 0;
  double squares = 0;
};

class BlockSums {
 public:
  BlockSums(Range genes, const RankDesign& design, RunSorter& runs);

  static Index bytes_per_gene(const RankDesign& design);

  Range genes() const { return genes_; }
  const StratumSums& of(Index stratum, Index gene) const { return sums_[place(stratum, gene)]; }
  // The sum of t^3 - t over the sets of t equal nonzeros in a part's baseline.
  double baseline_ties(Index part, Index gene) const { return baseline_ties_[place(part, gene)]; }
  // What a stratum outside the baseline would add to that, if the design counts it.
  double added_ties(Index stratum, Index gene) const { return joint_ties_[place(stratum, gene)].added; }

 private:
  struct JointTies {
    double added = 0;
    float value = 0;  // the last that was seen
    std::uint32_t n_equal = 0;
  };

  Index place(Index row, Index gene) const { return row * genes_.size() + gene - genes_.begin; }

  Range genes_;
  std::vector<StratumSums> sums_;
  std::vector<double> baseline_ties_;
  std::vector<JointTies> joint_ties_;
};

struct RankSums {
  std::vector<std::vector<BlockSums>> of_thread;
  std::uint64_t digest = 0;  // of the counts
};

// Collective over the world. It reads the counts once, and needs about two bytes of scratch for each nonzero.
// All ranks use `n_threads`, and each thread up to `buffer_bytes` besides the sums.
RankSums sum_ranks(const RowChoice& choice, const RankDesign& design, int n_threads, Index buffer_bytes,
                   const DataContext& context);

}  // namespace syncyte
