// Cell Ranger's HDF5: a group for each genome up to version 2, and one group, "matrix", since. Its CSC of
// genes by cells is CSR of cells by genes.
#include <map>

#include "formats.hpp"
#include "syncyte/core/text.hpp"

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

std::vector<Index> Features::choose(const std::string& file, const std::string& genome,
                                    std::vector<std::string>& notes) const {
  std::vector<Index> rows;
  std::map<std::string, Index> others;
  for (Index row = 0; row < std::ssize(ids); ++row) {
    if (types.empty() || types[row] == "Gene Expression") {
      rows.push_back(row);
    } else {
      ++others[types[row]];
    }
  }
  std::vector<std::string> left_out;
  left_out.reserve(others.size());
  for (const auto& [type, n] : others) left_out.push_back(fmt::format("{} of {}", with_commas(n), type));
  if (rows.empty() && !others.empty())
    refuse("{} has no Gene Expression features, only {}. Give a file that holds counts of genes.", file,
           list_names(left_out));
  if (!others.empty())
    notes.push_back(
        fmt::format("{}: features that are not genes are left out: {}.", file, list_names(left_out)));

  if (genome.empty() || genomes.empty()) return rows;
  std::vector<std::string> present;
  for (const Index row : rows) {
    if (present.empty() || present.back() != genomes[row]) present.push_back(genomes[row]);
  }
  std::ranges::sort(present);
  present.erase(std::ranges::unique(present).begin(), present.end());
  choose_part(file, present, genome, "--genome", "genome", "genomes");
  std::erase_if(rows, [&](Index row) { return genomes[row] != genome; });
  return rows;
}

Table Features::table(const std::string& file, const std::vector<Index>& rows) const {
  const auto column_of = [&](const std::vector<std::string>& all, bool as_categories) {
    std::vector<std::string> kept;
    kept.reserve(rows.size());
    for (const Index row : rows) kept.push_back(all[row]);
    return text_column(std::move(kept), as_categories);
  };
  std::map<std::string, Column> columns{{"gene_ids", column_of(ids, false)}};
  std::vector<std::string> order{"gene_ids"};
  if (!types.empty()) columns.emplace(order.emplace_back("feature_types"), column_of(types, true));
  if (!genomes.empty()) columns.emplace(order.emplace_back("genome"), column_of(genomes, true));
  return Table({file, "var", std::ssize(rows), "_index", order, column_of(names, false),
                [columns](const std::string& name) { return columns.at(name); }});
}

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
  const auto features = std::make_shared<const Features>(read_features(*group));
  const std::vector<Index> kept = features->choose(parts.name, request.options.genome, parts.notes);

  parts.obs = [=] {
    return names_table(root->file_name(), "obs", n_cells, stored_column(barcodes, n_cells));
  };
  parts.var = [=](bool) { return features->table(root->file_name(), kept); };
  parts.open_matrix = [=](const MatrixName&) {
    return keep_genes(
        open_csr(group, {root->file_name(), "the matrix", n_cells, std::ssize(features->ids), nullptr, ""}),
        kept);
  };
  return parts;
}

}  // namespace syncyte
