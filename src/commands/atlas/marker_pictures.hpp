#pragma once

#include "dataset/cell_columns.hpp"
#include "dataset/dataset.hpp"
#include "report/whole_picture.hpp"

namespace syncyte {

// The best markers of each cluster, for the report: a dot plot, and their level in every cell.
class MarkerPictures {
 public:
  // Collective over the world. `table` is what `markers` wrote for the groups of `key`.
  MarkerPictures(const std::filesystem::path& table, const Dataset& dataset, const std::string& key,
                 double target_sum, const DataContext& context);

  Json dot_plot() const;
  // They last as long as this.
  std::vector<NumberColumn> columns() const;

 private:
  void choose_genes(const std::filesystem::path& table, const Dataset& dataset);
  void measure(const Dataset& dataset, double target_sum, const DataContext& context);

  CellGroups clusters_;
  std::vector<Index> sizes_;        // of the clusters that are drawn
  std::vector<std::string> names_;  // of the genes
  std::vector<std::int32_t> genes_;
  std::vector<std::int32_t> cluster_of_gene_;
  std::vector<std::int32_t> coloured_;  // places among the genes
  std::vector<double> sums_;            // [clusters, genes, 2]: of the values, and of the cells that have any
  SharedArray<std::uint8_t> levels_;    // [cells, coloured genes]
  float level_step_ = 0;
};

}  // namespace syncyte
