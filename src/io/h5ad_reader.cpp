#include "syncyte/io/h5ad_reader.hpp"

#include <functional>

#include "syncyte/core/text.hpp"
#include "syncyte/io/files.hpp"

namespace syncyte {
namespace {

Hdf5Node open_h5ad(const std::filesystem::path& path) {
  require_readable_file(path);
  const std::string name = printable(path.string());
  constexpr std::string_view cure = "Read the data with scanpy, and save it with adata.write_h5ad.";
  if (!Hdf5Node::is_hdf5(path)) refuse("{} is not an h5ad file: it is not HDF5. {}", name, cure);
  Hdf5Node root = Hdf5Node::open(path);
  if (!root.has("obs") || !root.has("var") || root.has("mod")) {
    refuse("{} is not an h5ad file: it is HDF5, but not one AnnData with obs and var. {}", name, cure);
  }
  return root;
}

[[noreturn]] void refuse_missing(const H5adReader& file, const MatrixName& wanted) {
  std::vector<std::string> layers;
  std::vector<std::string> choices;
  for (const MatrixName& matrix : file.matrices()) {
    if (!matrix.layer.empty()) layers.push_back(matrix.layer);
    choices.push_back(fmt::format("{} ({})", matrix.label(), matrix.option()));
  }
  if (choices.empty())
    refuse("{} has no {}, nor any other matrix. Give a file that holds counts.", file.name(), wanted.label());
  refuse("{} has no {}.{} It has {}.", file.name(), wanted.label(), suggestion(wanted.layer, layers),
         list_names(choices));
}

}  // namespace

H5adReader::H5adReader(const std::filesystem::path& path) : root_(open_h5ad(path)) {
  // Checked now, because an output copies all of obs once the training is done.
  const std::function<void(const Hdf5Node&, int)> check_filters = [&](const Hdf5Node& node, int depth) {
    if (!node.is_group()) {
      node.filters();
    } else if (depth < 8) {
      for (const auto& child : node.children()) check_filters(node[child], depth + 1);
    }
  };
  check_filters(obs().node(), 0);
}

std::vector<MatrixName> H5adReader::matrices() const {
  std::vector<MatrixName> all{{}, {.raw = true}};
  if (root_.has("layers")) {
    for (const auto& layer : root_["layers"].children()) all.push_back({.layer = layer});
  }
  std::erase_if(all, [this](const MatrixName& matrix) {
    return !root_.has(matrix.path()) || root_[matrix.path()].text_attribute("encoding-type") == "null";
  });
  return all;
}

std::string H5adReader::layout(const MatrixName& matrix) const {
  const Hdf5Node node = root_[matrix.path()];
  if (!node.is_group()) return "dense";
  const std::string encoding = node.text_attribute("encoding-type");
  return encoding == "csr_matrix" || encoding == "csc_matrix" ? encoding.substr(0, 3) : "unknown";
}

CsrArrays H5adReader::csr(const MatrixName& matrix) const {
  const auto all = matrices();
  if (std::ranges::find(all, matrix) == all.end()) refuse_missing(*this, matrix);
  if (layout(matrix) != "csr") {
    refuse(
        "{}: {} is stored as {}, and syncyte reads CSR. Convert it with scipy.sparse.csr_matrix and save it "
        "again.",
        name(), matrix.label(), layout(matrix) == "csc" ? "CSC" : "a dense or unknown array");
  }
  const Hdf5Node group = root_[matrix.path()];
  const auto require = [&](bool holds, std::string_view fault) {
    if (!holds) refuse("{} is damaged: {} {}. Write it again.", name(), matrix.label(), fault);
  };
  for (const char* part : {"indptr", "indices", "data"}) {
    require(group.has(part) && !group[part].is_group() && group[part].shape().size() == 1,
            fmt::format("has no array {}", part));
    group[part].filters();
  }
  CsrArrays arrays{obs().rows(), var(matrix.raw).rows(), group["indptr"], group["indices"], group["data"]};
  if (arrays.n_genes > max_genes) {
    refuse("{} has {} genes, and the limit is {}. Keep fewer.", name(), with_commas(arrays.n_genes),
           with_commas(max_genes));
  }
  require(group.numbers_attribute<Index>("shape") == std::vector{arrays.n_cells, arrays.n_genes},
          fmt::format("does not have the shape of obs and var, {} by {}", arrays.n_cells, arrays.n_genes));
  require(arrays.offsets.rows() == arrays.n_cells + 1,
          fmt::format("has {} offsets (indptr) for {} cells", arrays.offsets.rows(), arrays.n_cells));
  require(arrays.genes.rows() == arrays.values.rows(),
          fmt::format("has {} gene indices for {} values", arrays.genes.rows(), arrays.values.rows()));
  require(arrays.offsets.kind() == ValueKind::integer && arrays.genes.kind() == ValueKind::integer,
          "has offsets or gene indices that are not integers");
  require(arrays.values.kind() != ValueKind::text && arrays.values.kind() != ValueKind::other,
          "does not hold real numbers");
  return arrays;
}

}  // namespace syncyte
