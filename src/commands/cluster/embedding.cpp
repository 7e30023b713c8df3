#include "commands/cluster/embedding.hpp"

#include <cmath>

#include "io/write/h5ad_writer.hpp"
#include "job/shared_output.hpp"

namespace syncyte {
namespace {

constexpr std::array usual_embeddings{"X_scANVI", "X_scVI", "X_totalVI", "X_pca"};
// Clusters of these would be clusters of a picture.
constexpr std::array picture_embeddings{"X_umap", "X_tsne", "spatial"};

}  // namespace

std::string choose_embedding(const DataFile& file, const std::string& given) {
  if (!given.empty() && file.cell_array(given)) return given;
  for (const char* const name : usual_embeddings) {
    if (given.empty() && file.cell_array(name)) return name;
  }
  std::vector<std::string> names = file.cell_array_names();
  if (std::ranges::count(names, given) > 0 && !given.empty()) {
    refuse(
        "{}: obsm[{}] is not a dense array of real numbers. Store it as numpy.float32, or give another "
        "--use-rep.",
        file.name(), in_quotes(given));
  }
  std::erase_if(names, [&](const std::string& name) { return !file.cell_array(name); });
  if (names.empty()) {
    refuse(
        "{} has no embedding in obsm{}. Give the folder of a run of syncyte train, or a file from syncyte "
        "embed.",
        file.name(), given.empty() ? "" : " called " + in_quotes(given));
  }
  if (!given.empty()) {
    refuse("{} has no obsm[{}].{} Give --use-rep one of {}.", file.name(), in_quotes(given),
           suggestion(given, names), list_names(names));
  }
  std::vector<std::string> likely = names;
  std::erase_if(likely,
                [](const std::string& name) { return std::ranges::count(picture_embeddings, name) > 0; });
  if (likely.size() != 1) {
    refuse(
        "{} has no X_scVI, X_scANVI, X_totalVI or X_pca in obsm. Give --use-rep the embedding to use: it has "
        "{}.",
        file.name(), list_names(names));
  }
  return likely[0];
}

InputEmbedding::InputEmbedding(const Dataset& dataset, std::string name, const Communicator& world)
    : dataset_(dataset) {
  agree(world, [&] {
    const DataFile& file = dataset.inputs().file(0);
    name_ = choose_embedding(file, name);
    width_ = file.cell_array(name_).value().width;
    if (width_ >= 1 && width_ <= most_dimensions) return;
    refuse("{}: obsm[{}] has {}, and the limit is from 1 to {}. Give another --use-rep.", file.name(),
           in_quotes(name_), counted(width_, "dimension"), with_commas(most_dimensions));
  });
}

RowOfCell InputEmbedding::row_of_cell() const {
  return [&cells = dataset_.obs().selection()](Index cell) { return cells.row(cell); };
}

SharedArray<float> InputEmbedding::load(const Cluster& cluster) const {
  const Index n = dataset_.n_cells();
  SharedArray<float> values(cluster, n * width_, "the embedding");
  const Range own = Range{0, n}.part(cluster.node.rank(), cluster.node.size());
  agree(cluster.world, [&] {
    const DataFile& file = dataset_.inputs().file(0);
    const std::span<float> part = slice(values.values(), {own.begin * width_, own.end * width_});
    const CellArray array = file.cell_array(name_).value();
    constexpr Index piece_cells = 1 << 16;
    for (Index i = 0; i < own.pieces(piece_cells); ++i) {
      const Range cells = own.piece(i, piece_cells);
      read_cells(array, row_of_cell(), cells,
                 slice(values.values(), {cells.begin * width_, cells.end * width_}));
    }
    const auto bad =
        std::ranges::find_if_not(part, [](float value) { return std::abs(value) < largest_coordinate; });
    if (bad == part.end()) return;
    const Index cell = own.begin + (bad - part.begin()) / width_;
    refuse(
        "{}: obsm[{}] has the value {} for the cell {}. Embed the cells again, or leave such cells out with "
        "--cells.",
        file.name(), in_quotes(name_), *bad,
        in_quotes(to_text(dataset_.obs().read_index({cell, cell + 1})[0].value_or(std::string()))));
  });
  values.publish();
  return values;
}

void InputEmbedding::copy_all(const Hdf5Node& obsm, const std::string& replaced, Reporter& reporter) const {
  const DataFile& file = dataset_.inputs().file(0);
  std::vector<std::string> names = file.cell_array_names();
  // A server need not list its folders.
  if (std::ranges::count(names, name_) == 0) names.push_back(name_);
  std::erase(names, replaced);
  std::vector<std::string> left_out;
  for (const std::string& name : names) {
    const std::optional<CellArray> array = file.cell_array(name);
    if (!array || array->width < 1 || array->width > most_dimensions) {
      left_out.push_back(name);
      continue;
    }
    copy_cells(*array, row_of_cell(), dataset_.n_cells(), obsm, name);
  }
  if (!left_out.empty())
    reporter.say(
        fmt::format("These parts of obsm are not embeddings, and are not copied: {}.", list_names(left_out)));
}

Identities InputEmbedding::identities() const {
  const DataFile& file = dataset_.inputs().file(0);
  return {dataset_.obs().selection().is_all() ? file.unstructured_text("syncyte/data_identity") : "",
          file.unstructured_text("syncyte/model_identity"), file.unstructured_text(latent_space_record)};
}

}  // namespace syncyte
