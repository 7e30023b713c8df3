#pragma once

#include <string>
#include <vector>

#include "syncyte/engine/evaluator.hpp"
#include "syncyte/workflows/de.hpp"

// One comparison of differential expression, from its samples to its rows of CSV.
namespace syncyte {

// Summed over cells for each gene: its counts, its nonzeros, and 10,000 times its counts over the library
// size.
inline constexpr Index n_gene_sums = 3;

struct ComparisonSide {
  std::string name;
  Index n_cells = 0;
  std::vector<double> sums;  // [genes, n_gene_sums], over all its cells
  // Its samples: draws of the normal variable, and what to decode them with.
  std::vector<float> z;
  std::vector<std::int32_t> codes;
  std::vector<float> continuous;

  double mean(Index gene, Index kind) const {
    return sums[gene * n_gene_sums + kind] / static_cast<double>(n_cells);
  }
};

std::string comparison_header(const DeOptions& options);

// For one thread.
class GeneComparer {
 public:
  GeneComparer(const TrainedWeights& model, std::span<const std::string> genes, const DeOptions& options);

  // Sample i of one side is paired with sample i of the other.
  std::string compare(const ComparisonSide& first, const ComparisonSide& second);

 private:
  struct GeneResult {
    double probability = 0;  // proba_m1 or proba_de
    double scale1 = 0;
    double scale2 = 0;
    std::array<double, 5> fold_change{};  // mean, median, deviation, least and most
  };

  double rare_gene_level(Evaluator& decoder, const ComparisonSide& side) const;
  void compare_panel(Index panel, float pseudocount);
  void describe_fold_changes(std::span<const float> a, std::span<const float> b, Range genes, float offset);
  std::string rows(const ComparisonSide& first, const ComparisonSide& second, double pseudocount) const;

  std::span<const std::string> genes_;
  const DeOptions& options_;
  Evaluator first_;
  Evaluator second_;
  std::vector<GeneResult> results_;
  std::vector<float> changes_;  // [samples, panel_width]
};

}  // namespace syncyte
