#pragma once

#include <string>
#include <vector>

#include "engine/gpu_evaluator.hpp"
#include "inference/de_request.hpp"
#include "inference/protein_decoder.hpp"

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
  std::vector<float> background_noise;  // [samples, proteins]

  std::optional<std::string> within;

  Draws draws() const { return {z, {codes, continuous}}; }
  double mean(Index gene, Index kind) const {
    return sums[gene * n_gene_sums + kind] / static_cast<double>(n_cells);
  }
};

std::string comparison_header(const DeOptions& options);

// For one thread, which leaves the samples to a GPU if it is given one. A model's proteins follow its genes,
// as more of them.
class GeneComparer {
 public:
  GeneComparer(const TrainedWeights& model, std::span<const std::string> genes, const DeOptions& options,
               GpuEvaluator* gpu = nullptr, const ProteinDecoder* proteins = nullptr);

  // Sample i of one side is paired with sample i of the other. The results last until the next call.
  std::span<const GeneChange> measure(const ComparisonSide& first, const ComparisonSide& second);
  // The same as CSV.
  std::string compare(const ComparisonSide& first, const ComparisonSide& second);

 private:
  void find_largest(Evaluator& decoder, const ComparisonSide& side, std::span<float> by_gene) const;
  void compare_panel(std::span<const float> a, std::span<const float> b, Range genes, const ChangeTest& test);
  void compare_proteins(const ComparisonSide& first, const ComparisonSide& second, const ChangeTest& test);
  void describe_fold_changes(std::span<const float> a, std::span<const float> b, Range genes, float offset);
  std::string rows(const ComparisonSide& first, const ComparisonSide& second) const;

  std::span<const std::string> genes_;
  const DeOptions& options_;
  Evaluator first_;
  Evaluator second_;
  GpuEvaluator* gpu_;
  const DataShape& shape_;
  const ProteinDecoder* proteins_;
  double pseudocount_ = 0;
  std::vector<float> largest_;  // [2, genes]: the largest sample on each side, at least of the rare genes
  std::vector<GeneChange> results_;
  std::vector<float> changes_;  // [samples, panel_width]
};

}  // namespace syncyte
