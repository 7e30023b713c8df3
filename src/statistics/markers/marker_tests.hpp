#pragma once

#include <span>
#include <vector>

// One gene's figures in a comparison of two sets of cells, as in scanpy's rank_genes_groups.
namespace syncyte {

// Of the log-normalised values on one side.
struct SideSums {
  double n_cells = 0;
  double n_nonzero = 0;
  double sum = 0;
  double squares = 0;
};

struct GeneScore {
  double p_value = 1;
  float score = 0;
  float log_fold_change = 0;
  float share_in_group = 0;
  float share_in_reference = 0;
  float auc = 0;
};

// `wins` is Mann and Whitney's U: the pairs of cells in which the group's has more, and half of those that
// tie. `ties` is the sum of t^3 - t over the sets of t equal values, or 0 for no correction.
GeneScore wilcoxon_test(const SideSums& group, const SideSums& reference, double wins, double ties);
GeneScore welch_test(const SideSums& group, const SideSums& reference, double wins);

// By Benjamini and Hochberg.
std::vector<double> adjust_p_values(std::span<const double> p_values);

}  // namespace syncyte
