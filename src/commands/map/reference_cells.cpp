#include "commands/map/reference_cells.hpp"

#include <cmath>
#include <set>

#include "core/text.hpp"
#include "inference/label_outputs.hpp"
#include "inference/stored_posteriors.hpp"
#include "job/identities.hpp"

namespace syncyte {
namespace {

// Of the latent. The digest that a run records depends on it.
constexpr Index copied_piece_bytes = 32 << 20;

}  // namespace

ReferenceCells::ReferenceCells(const MapRequest& request, std::string key, const Model& model,
                               InputWatch& watch, Reporter& reporter)
    : path_(request.reference_latent),
      key_(std::move(key)),
      latent_name_("obsm/" + latent_key(model.options)),
      n_latent_(model.options.n_latent) {
  if (key_.empty())
    refuse("--reference-latent needs --labels-key: the column of its obs that has the labels to transfer.");
  // scvi-tools saves a model's data beside it, as the model hub does.
  if (std::filesystem::is_directory(path_))
    path_ /= std::filesystem::exists(path_ / "adata.h5ad") && !std::filesystem::exists(path_ / "latent.h5ad")
                 ? "adata.h5ad"
                 : "latent.h5ad";
  require_readable_file(path_);
  watch.note(path_);
  const std::string name = printable(path_.string());
  const auto refuse_file = [&] {
    refuse(
        "{} is not an h5ad file with {} of {}. Give --reference-latent the latent.h5ad that this model wrote "
        "for the reference.",
        name, latent_name_, counted(n_latent_, "dimension"));
  };
  if (!Hdf5Node::is_hdf5(path_)) refuse_file();
  const Hdf5Node root = Hdf5Node::open(path_);
  // A minified file's means are its latent, unless that is logistic-normal.
  for (const std::string& means : posterior_mean_keys(model.options)) {
    if (model.options.latent_distribution == LatentDistribution::logistic_normal ||
        !root.has("obsm/" + means))
      continue;
    latent_name_ = "obsm/" + means;
    break;
  }
  if (!root.has("obs") || !root.has("obsm") || !root.has(latent_name_) || root[latent_name_].is_group())
    refuse_file();
  const Table obs = FileOpener({}).open_table(path_);
  n_cells_ = obs.rows();
  if (root[latent_name_].shape() != std::vector{n_cells_, n_latent_}) refuse_file();
  require_same_space(root, model, reporter);

  not_labels_ = {request.labelling.unlabeled_category};
  if (model.is_scanvi())
    not_labels_.push_back(to_text(model.registry.categorical[label_column].categories[model.unlabeled_code]));
  const Column column = obs.column(key_, "--labels-key");
  std::set<Category> labels;
  for (Index i = 0; i < divide_up(n_cells_, piece_rows); ++i) {
    for (const auto& value : column.read(Range{0, n_cells_}.piece(i, piece_rows))) {
      if (!is_label(value)) continue;
      labels.insert(value.value());
      ++n_labelled_;
    }
    if (std::ssize(labels) > max_categories)
      refuse("{}: column {} has over {} labels, which is the limit. Give --labels-key another.", name,
             in_quotes(key_), with_commas(max_categories));
  }
  if (labels.size() < 2)
    refuse("{}: column {} has {}, and a vote needs two. Give --labels-key another.", name, in_quotes(key_),
           labels.empty() ? "no label" : "a single class");
  labels_.assign(labels.begin(), labels.end());
}

// The first release did not record its model in latent.h5ad, but left that beside it.
void ReferenceCells::require_same_space(const Hdf5Node& root, const Model& model, Reporter& reporter) const {
  std::string space = recorded_latent_space(root);
  const auto is_beside = [&](const char* name) {
    return std::filesystem::exists(path_.parent_path() / name);
  };
  if (space.empty() && path_.filename() == "latent.h5ad" && is_beside("run.json") && is_beside("model.h5"))
    space = latent_space_identity(load_model(path_.parent_path() / "model.h5"));
  if (space.empty()) {
    reporter.warn(
        fmt::format("{} does not say which model gave its latent. Unless that is this one, the transferred "
                    "labels will be "
                    "wrong. syncyte embed writes a file that says.",
                    root.file_name()));
  } else if (space != latent_space_identity(model)) {
    refuse(
        "{} holds the latent of another model, in which this one's cells mean nothing. Give "
        "--reference-latent the "
        "latent.h5ad of this model's own run, or embed the reference with this model.",
        root.file_name());
  }
}

bool ReferenceCells::is_label(const std::optional<Category>& value) const {
  return value && std::ranges::count(not_labels_, to_text(*value)) == 0;
}

std::vector<std::int32_t> ReferenceCells::read_codes(const Column& column, Range cells) const {
  std::vector<std::int32_t> codes;
  for (Index i = 0; i < cells.pieces(piece_rows); ++i) {
    for (const auto& value : column.read(cells.piece(i, piece_rows))) {
      codes.push_back(static_cast<std::int32_t>(
          is_label(value) ? std::ranges::lower_bound(labels_, value.value()) - labels_.begin() : -1));
    }
  }
  return codes;
}

void ReferenceCells::copy_cells(const Hdf5Node& root, Digest& labelled, Digest& all) const {
  const Column column = FileOpener({}).open_table(path_).column(key_, "--labels-key");
  const Index piece_cells = copied_piece_bytes / (4 * n_latent_);
  for (Index i = 0; i < divide_up(n_cells_, piece_cells); ++i) {
    const Range cells = Range{0, n_cells_}.piece(i, piece_cells);
    std::vector<float> latent(cells.size() * n_latent_);
    root[latent_name_].read(cells, std::span(latent));
    if (!are_coordinates(latent))
      refuse("{}: {} is not finite. Embed the reference again.", root.file_name(), latent_name_);
    std::vector<std::int32_t> codes = read_codes(column, cells);
    copy_.value().write(4 * cells.begin * n_latent_, bytes_of(std::span(latent)));
    copy_.value().write(codes_start() + 4 * cells.begin, bytes_of(std::span(codes)));
    all.add(bytes_of(std::span(latent)));

    Index kept = 0;
    for (Index cell = 0; cell < cells.size(); ++cell) {
      if (codes[cell] >= 0)
        std::memmove(&latent[kept++ * n_latent_], &latent[cell * n_latent_], 4 * n_latent_);
    }
    std::erase(codes, -1);
    labelled.add(bytes_of(std::span(latent).first(kept * n_latent_)));
    labelled.add(bytes_of(std::span(codes)));
  }
}

// False if the file has none that gives every cell a place in the plane.
bool ReferenceCells::copy_umap(const Hdf5Node& root, Digest& all) const {
  if (!root.has("obsm/X_umap")) return false;
  const Hdf5Node array = root["obsm/X_umap"];
  if (array.is_group() || array.kind() != ValueKind::real || array.shape() != std::vector<Index>{n_cells_, 2})
    return false;
  const std::vector<float> places = array.read_all<float>();
  copy_.value().write(umap_start(), bytes_of(std::span(places)));
  all.add(bytes_of(std::span(places)));
  return are_coordinates(places);
}

std::array<std::string, 2> ReferenceCells::take(const DataContext& context) {
  const Communicator& world = context.cluster.world;
  Digest labelled;
  Digest all;
  on_first_rank(world, [&] {
    for (const Category& label : labels_) labelled.add(to_text(label));
    copy_.emplace(BinaryFile::temporary(context.scratch));
    const Hdf5Node root = Hdf5Node::open(path_);
    copy_cells(root, labelled, all);
    has_umap_ = copy_umap(root, all);
  });
  has_umap_ = !world.all(!has_umap_);
  return {world.broadcast(in_hex(labelled.value())), world.broadcast(in_hex(all.value()))};
}

template <class T>
SharedArray<T> ReferenceCells::copied(Index start, Index size, Crew& crew) const {
  SharedArray<T> array = crew.array<T>(size);
  crew.once([&] {
    copy_.value().read(start, writable_bytes_of(array.values()));
    return 0;
  });
  return array;
}

SharedArray<float> ReferenceCells::latent(Range cells, Crew& crew) const {
  return copied<float>(4 * cells.begin * n_latent_, cells.size() * n_latent_, crew);
}

SharedArray<float> ReferenceCells::latent_of(std::span<const Index> cells, Crew& crew) const {
  SharedArray<float> rows = crew.array<float>(std::ssize(cells) * n_latent_);
  crew.once([&] {
    for (Index i = 0; i < std::ssize(cells); ++i)
      copy_.value().read(4 * cells[i] * n_latent_,
                         writable_bytes_of(rows_of(rows.values(), {i, i + 1}, n_latent_)));
    return 0;
  });
  return rows;
}

SharedArray<std::int32_t> ReferenceCells::codes(Crew& crew) const {
  return copied<std::int32_t>(codes_start(), n_cells_, crew);
}

SharedArray<PlanePoint> ReferenceCells::umap(Crew& crew) const {
  return copied<PlanePoint>(umap_start(), n_cells_, crew);
}

}  // namespace syncyte
