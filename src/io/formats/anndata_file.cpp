// AnnData and MuData, in HDF5 or zarr.
#include "core/text.hpp"
#include "io/formats/protein_counts.hpp"

namespace syncyte {
namespace {

// Up to anndata 0.6, raw's parts were "raw.X" and "raw.var".
NodePtr find_part(const Node& root, std::string path) {
  NodePtr node = root.find(path);
  if (!node && path.starts_with("raw/")) node = root.find(path.replace(3, 1, "."));
  return node && node->text_attribute("encoding-type") == "null" ? nullptr : node;
}

std::vector<Index> matrix_shape(const Node& matrix) {
  if (!matrix.is_group()) return matrix.shape();
  const auto shape = matrix.integers_attribute("shape");
  return shape.empty() ? matrix.integers_attribute("h5sparse_shape") : shape;
}

// A table that is absent has numbered rows, as many as `axis` of the matrix.
Table open_axis(const Node& root, const std::string& name, const std::string& matrix, int axis) {
  if (const NodePtr node = find_part(root, name)) return anndata_table(node, root.find("uns"));
  const NodePtr values = find_part(root, matrix);
  const auto shape = values ? matrix_shape(*values) : std::vector<Index>();
  if (shape.size() != 2 || shape[axis] < 0)
    refuse("{} is damaged: it has no {}. Copy or write it again.", root.file_name(), name);
  return names_table(root.file_name(), name, shape[axis], numbered_rows());
}

std::unique_ptr<CellMatrix> open_stored_matrix(const NodePtr& node, const MatrixContext& context) {
  if (!node->is_group()) return open_dense(node, false, context);
  std::string layout = node->text_attribute("encoding-type");
  if (layout == "served_matrix") return open_served(node, context);
  if (layout.empty()) layout = node->text_attribute("h5sparse_format") + "_matrix";
  if (layout != "csr_matrix" && layout != "csc_matrix") {
    refuse(
        "{}: {} is stored neither as CSR, as CSC nor as a dense array. Convert it with "
        "scipy.sparse.csr_matrix and save it again.",
        context.file, context.label);
  }
  if (matrix_shape(*node) != std::vector{context.n_cells, context.n_genes}) {
    refuse("{} is damaged: {} does not have the shape of obs and var, {} by {}. Write it again.",
           context.file, context.label, context.n_cells, context.n_genes);
  }
  return layout == "csr_matrix" ? open_csr(node, context) : open_csc(node, context);
}

// Where a server lists no folders, they are looked for by the names that are likely.
std::vector<std::string> children_among(const Node& group, std::vector<std::string> likely) {
  if (std::vector<std::string> listed = group.children(); !listed.empty()) return listed;
  std::ranges::sort(likely);
  likely.erase(std::ranges::unique(likely).begin(), likely.end());
  std::erase_if(likely, [&](const std::string& name) { return name.empty() || !group.find(name); });
  return likely;
}

// A data frame, or an array whose columns a list in uns may name.
ProteinCounts proteins_in_obsm(const NodePtr& data, const ProteinPlace& place, MatrixContext context) {
  const NodePtr node = data->at("obsm/" + place.obsm_key);
  context.label = fmt::format("obsm[{}]", in_quotes(place.obsm_key));
  const std::vector<Index> shape = matrix_shape(*node);
  if (shape.size() != 2) {
    const Table table = anndata_table(node, nullptr);
    if (table.rows() == context.n_cells) return proteins_of_table(context.label, table);
  }
  if (shape.size() != 2 || shape[0] != context.n_cells || shape[1] < 0)
    refuse("{}: {} does not have a row for each cell. Write the file again.", context.file, context.label);
  context.n_genes = shape[1];
  std::vector<std::string> names;
  // The Python package stores a data frame as a sparse array that has its own list.
  NodePtr list = node->is_group() ? node->find("column_names") : nullptr;
  if (list || !place.names_key.empty()) {
    if (!list) list = data->find("uns/" + place.names_key);
    if (!list || list->is_group() || list->shape() != std::vector{shape[1]} ||
        list->kind() != ValueKind::text)
      refuse("{}: uns[{}] is not a list of names for the {} of {}. Give --protein-names-uns-key one that is.",
             context.file, in_quotes(place.names_key), counted(shape[1], "column"), context.label);
    names = list->read_texts({0, shape[1]});
  }
  return proteins_of_matrix(context.label, std::move(names), open_stored_matrix(node, context));
}

ProteinCounts proteins_in_modality(const NodePtr& data, const ProteinPlace& place, const Table& cells,
                                   MatrixContext context) {
  const MatrixName matrix{.layer = place.layer};
  context.label = fmt::format("{} of modality {}", matrix.label(), in_quotes(place.modality));
  const NodePtr node = find_part(*data, matrix.path());
  if (!node)
    refuse("{} has no {}. Give --protein-layer the layer that has the proteins' counts.", context.file,
           context.label);
  const Table own_cells = open_axis(*data, "obs", "X", 0);
  const Table var = open_axis(*data, "var", "X", 1);
  require_within_limits(context.file, own_cells.rows(), var.rows());
  context.n_genes = var.rows();
  MatrixContext stored = context;
  stored.n_cells = own_cells.rows();
  stored.key += " as stored";
  return proteins_of_matrix(context.label, var.read_index(),
                            match_cells(open_stored_matrix(node, stored), own_cells, cells, context));
}

void find_proteins(const NodePtr& root, const OpenRequest& request, const ProteinPlace& place,
                   FileParts& parts) {
  const NodePtr data = parts.anndata;
  const Table cells = parts.obs();
  const MatrixContext context{
      parts.name, "", cells.rows(), 0, request.scratch, request.address + "\nproteins"};
  if (!place.obsm_key.empty() && data->find("obsm/" + place.obsm_key)) {
    parts.open_proteins = [=] { return proteins_in_obsm(data, place, context); };
  } else if (const NodePtr modality =
                 place.modality.empty() ? nullptr : root->find("mod/" + place.modality)) {
    parts.open_proteins = [=] { return proteins_in_modality(modality, place, cells, context); };
  }
}

}  // namespace

FileParts open_anndata(const NodePtr& root, std::string_view format, const OpenRequest& request) {
  FileParts parts{.name = root->file_name(), .format = format, .matrices = {{}, {.raw = true}}};
  NodePtr data = root;
  std::string modality;
  const std::optional<ProteinPlace>& proteins = request.options.proteins;
  if (const NodePtr modalities = root->find("mod")) {
    std::vector<std::string> choices = children_among(*modalities, {request.options.modality});
    if (proteins) std::erase(choices, proteins->modality);
    modality =
        choose_part(parts.name, choices, request.options.modality, "--modality", "modality", "modalities");
    std::erase(choices, modality);
    parts.other_modalities = choices;
    data = modalities->at(modality);
    if (format == "h5ad") parts.format = "h5mu";
  }

  Table obs = open_axis(*data, "obs", "X", 0);
  require_within_limits(parts.name, obs.rows(), 0);
  if (!modality.empty()) obs = with_shared_columns(obs, *root, modality, parts.remarks.notes);
  parts.anndata = data;
  parts.obs = [obs] { return obs; };
  parts.var = [data](bool raw) {
    Table var = raw ? open_axis(*data, "raw/var", "raw/X", 1) : open_axis(*data, "var", "X", 1);
    require_within_limits(data->file_name(), 0, var.rows());
    return var;
  };

  if (const NodePtr layers = data->find("layers")) {
    for (const auto& layer : children_among(*layers, request.options.layers))
      parts.matrices.push_back({.layer = layer});
  }
  std::erase_if(parts.matrices, [&](const MatrixName& matrix) { return !find_part(*data, matrix.path()); });
  parts.open_matrix = [data, n_cells = obs.rows(), var = parts.var, scratch = request.scratch,
                       address = request.address](const MatrixName& matrix) {
    const NodePtr node = find_part(*data, matrix.path());
    return open_stored_matrix(node, {data->file_name(), matrix.label(), n_cells, var(matrix.raw).rows(),
                                     scratch, address + '\n' + node->path()});
  };
  if (proteins) find_proteins(root, request, *proteins, parts);
  return parts;
}

}  // namespace syncyte
