#pragma once

#include <memory>

#include "syncyte/io/h5ad_reader.hpp"
#include "syncyte/store/count_reader.hpp"
#include "syncyte/store/data_options.hpp"
#include "syncyte/store/packed_file.hpp"

namespace syncyte {

// An input, h5ad or packed, with its matrix and genes chosen. Opening it reads nothing that grows with the
// cells, apart from a packed file's checksums.
class Dataset {
 public:
  struct Context {
    const Cluster& cluster;
    ThreadTeam& team;
    Reporter& reporter;
    std::filesystem::path scratch;  // a folder for temporary files
  };

  // Collective over the world.
  Dataset(const std::vector<std::string>& inputs, const DataOptions& options, const Context& context);

  const H5adReader& file() const { return *file_; }
  const MatrixName& matrix() const { return matrix_; }
  Index n_cells() const { return n_cells_; }
  const std::vector<std::string>& gene_names() const { return gene_names_; }
  // The selected genes' rows in the matrix's var.
  const std::vector<std::int32_t>& gene_rows() const { return gene_rows_; }

  // Collective. Checks the offsets and a sample of the values.
  std::unique_ptr<CountReader> open_counts(ThreadTeam& team) const;
  // The packed file, if the input is one and all its genes are selected.
  std::shared_ptr<const PackedFile> streamable() const;

 private:
  void choose_matrix(const DataOptions& options);
  void choose_genes(const std::string& mask_key);

  std::filesystem::path path_;
  const Cluster& cluster_;
  bool allow_non_counts_;
  std::shared_ptr<const PackedFile> packed_;
  std::unique_ptr<H5adReader> file_;
  MatrixName matrix_;
  Index n_cells_ = 0;
  std::vector<std::string> gene_names_;
  std::vector<std::int32_t> gene_rows_;
  std::vector<std::int32_t> gene_map_;  // by stored gene: its place among the selected, or -1
};

// Whether a sample of a matrix's values are all whole and not negative.
bool holds_counts(const H5adReader& file, const MatrixName& matrix);

}  // namespace syncyte
