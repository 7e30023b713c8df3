// Cell Ranger's HDF5: a group for each genome up to version 2, and one group, "matrix", since. Its CSC of
// genes by cells is CSR of cells by genes.
#include "core/text.hpp"
#include "io/formats/features.hpp"

namespace syncyte {
namespace {

bool is_tenx_matrix(const NodePtr& group) {
  return group && group->find("barcodes") && group->find("indptr");
}

Features read_features(const Node& group) {
  const NodePtr listed = group.find("features");
  const Node& parent = listed ? *listed : group;
  Features features{parent.texts_at(listed ? "id" : "genes", max_genes),
                    parent.texts_at(listed ? "name" : "gene_names", max_genes),
                    {},
                    {}};
  if (parent.find("feature_type")) features.types = parent.texts_at("feature_type", max_genes);
  if (parent.find("genome")) features.genomes = parent.texts_at("genome", max_genes);
  for (const auto* const column : {&features.names, &features.types, &features.genomes}) {
    if (column->size() != features.ids.size() && (column == &features.names || !column->empty()))
      refuse("{} is damaged: the columns of its features differ in length. Copy or write it again.",
             group.file_name());
  }
  return features;
}

}  // namespace

bool is_tenx(const Node& root) {
  return std::ranges::any_of(root.children(),
                             [&](const std::string& name) { return is_tenx_matrix(root.find(name)); });
}

FileParts open_tenx(const NodePtr& root, const OpenRequest& request) {
  FileParts parts{.name = root->file_name(), .format = "10x HDF5"};
  NodePtr group = root->find("matrix");
  if (!is_tenx_matrix(group)) {
    std::vector<std::string> genomes = root->children();
    std::erase_if(genomes, [&](const std::string& name) { return !is_tenx_matrix(root->find(name)); });
    group =
        root->at(choose_part(parts.name, genomes, request.options.genome, "--genome", "genome", "genomes"));
  }
  const NodePtr barcodes = group->vector_at("barcodes");
  const Index n_cells = barcodes->rows();
  require_within_limits(parts.name, n_cells, 0);
  parts.obs = [=] {
    return names_table(root->file_name(), "obs", n_cells, stored_column(barcodes, n_cells));
  };
  Features features = read_features(*group);
  const MatrixContext context{parts.name, "the matrix", n_cells, std::ssize(features.ids), nullptr, ""};
  // A group of version 2 is one genome.
  take_features(
      std::move(features), group->path() == "matrix" ? request.options.genome : "",
      [=] { return open_csr(group, context); }, parts, request.options.proteins.has_value());
  return parts;
}

}  // namespace syncyte
