#pragma once

#include "atlas/counts/row_reader.hpp"
#include "statistics/gene_sets.hpp"

// The pass over the counts behind scanpy's calculate_qc_metrics.
namespace syncyte {

// scanpy's percent_top.
inline constexpr std::array<Index, 4> top_genes{50, 100, 200, 500};

struct GeneTotals {
  std::vector<Index> n_cells;
  std::vector<double> counts;
};

// Collective over the world. By chosen gene, the cells in which it is detected.
std::vector<Index> count_detections(const RowChoice& choice, const DataContext& context);

// Each chosen cell's sums over all the genes of its own input, once on each node.
class CellMetrics {
 public:
  // Collective over the world. With `genes`, it also sums each of the inputs' joined genes over the cells,
  // and gives `digest` that of their counts.
  CellMetrics(const Inputs& inputs, const CellSelection& cells, const GeneSets& sets,
              const DataContext& context, GeneTotals* genes = nullptr, std::uint64_t* digest = nullptr);

  float n_genes(Index cell) const { return values_[cell * width_]; }
  float total(Index cell) const { return values_[cell * width_ + 1]; }
  // In the cell's top_genes[i] genes of the highest counts.
  float in_top(Index cell, Index i) const { return values_[cell * width_ + 2 + i]; }
  float in_set(Index cell, Index set) const { return values_[cell * width_ + first_set + set]; }

 private:
  class Summer;
  static constexpr Index first_set = 2 + top_genes.size();

  Index width_;
  SharedArray<float> values_;
};

}  // namespace syncyte
