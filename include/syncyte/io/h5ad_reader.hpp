#pragma once

#include "syncyte/io/matrix.hpp"
#include "syncyte/io/table.hpp"

namespace syncyte {

// The three arrays of a CSR matrix, whose lengths have been checked against one another and the tables.
struct CsrArrays {
  Index n_cells;
  Index n_genes;
  Hdf5Node offsets;
  Hdf5Node genes;
  Hdf5Node values;
};

// An h5ad file as anndata has written them since 0.8. All that is wrong with it is an InputError.
class H5adReader {
 public:
  explicit H5adReader(const std::filesystem::path& path);

  const std::string& name() const { return root_.file_name(); }
  const Hdf5Node& root() const { return root_; }
  Table obs() const { return Table(root_["obs"]); }
  Table var(bool raw) const { return Table(root_[raw ? "raw/var" : "var"]); }

  std::vector<MatrixName> matrices() const;
  // "csr", "csc", "dense" or "unknown".
  std::string layout(const MatrixName& matrix) const;
  CsrArrays csr(const MatrixName& matrix) const;

 private:
  Hdf5Node root_;
};

}  // namespace syncyte
