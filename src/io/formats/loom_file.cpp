// Loom: dense arrays of genes by cells, with an array for each attribute of the rows and of the columns.
#include <boost/locale/utf.hpp>
#include <charconv>

#include "io/formats/formats.hpp"

namespace syncyte {
namespace {

// loompy stores letters beyond ASCII as XML's references, such as &#233;.
void resolve_references(std::string& text) {
  for (auto start = text.find("&#"); start != std::string::npos; start = text.find("&#", start + 1)) {
    boost::locale::utf::code_point letter = 0;
    const auto [end, error] = std::from_chars(&text[start + 2], std::to_address(text.end()), letter);
    if (error != std::errc{} || *end != ';' || letter == 0 || !boost::locale::utf::is_valid_codepoint(letter))
      continue;
    std::string encoded;
    boost::locale::utf::utf_traits<char>::encode(letter, std::back_inserter(encoded));
    text.replace(start, end + 1 - &text[start], encoded);
  }
}

Column attribute_column(const NodePtr& array, Index rows) {
  Column stored = stored_column(array, rows);
  if (stored.kind() != ValueKind::text) return stored;
  return column_from(stored.type(), [stored](Range wanted) {
    Values values = stored.read(wanted);
    for (auto& value : values) {
      if (value) resolve_references(std::get<std::string>(*value));
    }
    return values;
  });
}

// The index is the first of `index_names` that is present. Attributes with two axes, such as embeddings, are
// left out.
Table attribute_table(const Node& root, const std::string& path, std::string name, Index rows,
                      std::initializer_list<const char*> index_names) {
  const NodePtr group = root.at(path);
  std::vector<std::string> columns = group->children();
  std::erase_if(columns, [&](const std::string& column) {
    const NodePtr array = group->at(column);
    return array->is_group() || array->shape().size() != 1;
  });
  const auto open = [=](const std::string& column) { return attribute_column(group->at(column), rows); };
  for (const char* const index_name : index_names) {
    if (std::erase(columns, index_name) > 0)
      return Table({root.file_name(), std::move(name), rows, index_name, columns, open(index_name), open});
  }
  return Table({root.file_name(), std::move(name), rows, "_index", columns, numbered_rows(), open});
}

}  // namespace

FileParts open_loom(const NodePtr& root, const OpenRequest& request) {
  FileParts parts{.name = root->file_name(), .format = "loom"};
  const NodePtr main = root->at("matrix");
  const auto shape = main->is_group() ? std::vector<Index>() : main->shape();
  if (shape.size() != 2)
    refuse("{} is damaged: its matrix does not have two axes. Write it again.", parts.name);
  const Index n_genes = shape[0];
  const Index n_cells = shape[1];
  require_within_limits(parts.name, n_cells, n_genes);

  parts.obs = [=] {
    return attribute_table(*root, "col_attrs", "obs", n_cells,
                           {"CellID", "obs_names", "cell_names", "colnames", "cell_id", "barcode", "index"});
  };
  parts.var = [=](bool) {
    return attribute_table(
        *root, "row_attrs", "var", n_genes,
        {"Gene", "var_names", "gene_names", "rownames", "gene_name", "Accession", "index"});
  };
  if (const NodePtr layers = root->find("layers")) {
    for (const auto& layer : layers->children()) parts.matrices.push_back({.layer = layer});
  }
  parts.open_matrix = [=, scratch = request.scratch, address = request.address](const MatrixName& matrix) {
    const NodePtr array = matrix.layer.empty() ? main : root->at(matrix.path());
    return open_dense(
        array, true,
        {root->file_name(), matrix.label(), n_cells, n_genes, scratch, address + '\n' + array->path()});
  };
  return parts;
}

}  // namespace syncyte
