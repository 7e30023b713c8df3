#include "commands/map/label_transfer.hpp"

#include <cmath>
#include <nanoflann.hpp>
#include <set>

#include "core/text.hpp"
#include "inference/label_outputs.hpp"
#include "inference/stored_posteriors.hpp"
#include "io/bytes/node_file.hpp"
#include "job/identities.hpp"

namespace syncyte {
namespace {

// Of the reference's latent in a slab, and of the neighbours of the query cells that a rank has in hand.
constexpr Index transfer_buffer_bytes = 32 << 20;

// Rows of floats, as nanoflann asks for them.
struct LatentPoints {
  std::span<const float> values;
  std::size_t width;

  std::size_t kdtree_get_point_count() const { return values.size() / width; }
  float kdtree_get_pt(std::size_t point, std::size_t axis) const { return values[point * width + axis]; }
  template <class Box>
  bool kdtree_get_bbox(Box& /*box*/) const {
    return false;
  }
};
using LatentTree =
    nanoflann::KDTreeSingleIndexAdaptor<nanoflann::L2_Adaptor<float, LatentPoints>, LatentPoints>;

}  // namespace

LabelTransfer::LabelTransfer(const MapRequest& request, std::string key, const Model& model,
                             InputWatch& watch, Reporter& reporter)
    : path_(request.reference_latent),
      key_(std::move(key)),
      latent_name_("obsm/" + latent_key(model.options)),
      n_latent_(model.options.n_latent) {
  require_between("--n-neighbors", request.n_neighbors, 1, 10'000);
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
  Index n_labelled = 0;
  for (Index i = 0; i < divide_up(n_cells_, piece_rows); ++i) {
    for (const auto& value : column.read(Range{0, n_cells_}.piece(i, piece_rows))) {
      if (!is_label(value)) continue;
      labels.insert(value.value());
      ++n_labelled;
    }
    if (std::ssize(labels) > max_categories)
      refuse("{}: column {} has over {} labels, which is the limit. Give --labels-key another.", name,
             in_quotes(key_), with_commas(max_categories));
  }
  if (labels.size() < 2)
    refuse("{}: column {} has {}, and a vote needs two. Give --labels-key another.", name, in_quotes(key_),
           labels.empty() ? "no label" : "a single class");
  labels_.assign(labels.begin(), labels.end());
  n_neighbours_ = std::min(request.n_neighbors, n_labelled);
}

// The first release did not record its model in latent.h5ad, but left that beside it.
void LabelTransfer::require_same_space(const Hdf5Node& root, const Model& model, Reporter& reporter) const {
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

bool LabelTransfer::is_label(const std::optional<Category>& value) const {
  return value && std::ranges::count(not_labels_, to_text(*value)) == 0;
}

LabelTransfer::Slab LabelTransfer::read_slab(Range cells) const {
  const Hdf5Node root = Hdf5Node::open(path_);
  const Column column = FileOpener({}).open_table(path_).column(key_, "--labels-key");
  std::vector<float> latent(cells.size() * n_latent_);
  root[latent_name_].read(cells, std::span(latent));
  if (!std::ranges::all_of(latent, [](float value) { return std::abs(value) < 1e15F; }))
    refuse("{}: {} is not finite. Embed the reference again.", root.file_name(), latent_name_);
  std::vector<std::int32_t> codes;
  const float* row = latent.data();
  for (Index i = 0; i < cells.pieces(piece_rows); ++i) {
    for (const auto& value : column.read(cells.piece(i, piece_rows))) {
      if (is_label(value)) {
        std::memmove(&latent[codes.size() * n_latent_], row, n_latent_ * sizeof(float));
        codes.push_back(
            static_cast<std::int32_t>(std::ranges::lower_bound(labels_, value.value()) - labels_.begin()));
      }
      row += n_latent_;
    }
  }
  latent.resize(codes.size() * n_latent_);
  return {std::move(latent), std::move(codes)};
}

std::string LabelTransfer::take_reference(const DataContext& context) {
  const Cluster& cluster = context.cluster;
  if (auto shared = file_of_node(context.scratch, cluster)) copy_.emplace(std::move(*shared));
  const bool writes = !copy_ || cluster.node.is_first();
  const Range all{0, n_cells_};
  const Index slab_cells = transfer_buffer_bytes / (n_latent_ * Index{sizeof(float)});
  slab_starts_.assign(all.pieces(slab_cells) + 1, 0);
  Digest digest;
  for (const Category& label : labels_) digest.add(to_text(label));
  agree(cluster.world, [&] {
    if (!copy_) copy_.emplace(BinaryFile::temporary(context.scratch));
    for (Index i = 0, end = 0; writes && i < all.pieces(slab_cells); ++i) {
      const Slab slab = read_slab(all.piece(i, slab_cells));
      slab_starts_[i + 1] = slab_starts_[i] + std::ssize(slab.codes);
      for (const ByteView bytes : {bytes_of(std::span(slab.latent)), bytes_of(std::span(slab.codes))}) {
        copy_.value().write(end, bytes);
        end += std::ssize(bytes);
        digest.add(bytes);
      }
    }
  });
  cluster.world.combine_each(std::span(slab_starts_), Combine::max);
  return cluster.world.broadcast(fmt::format("{} of {} in {}", counted(n_neighbours_, "neighbour"),
                                             in_quotes(key_), in_hex(digest.value())));
}

LabelTransfer::Slab LabelTransfer::copied_slab(Index number) const {
  const Index n = slab_starts_[number + 1] - slab_starts_[number];
  Slab slab{std::vector<float>(n * n_latent_), std::vector<std::int32_t>(n)};
  const Index start = slab_starts_[number] * (n_latent_ + 1) * Index{sizeof(float)};
  copy_.value().read(start, writable_bytes_of(std::span(slab.latent)));
  copy_.value().read(start + n * n_latent_ * Index{sizeof(float)}, writable_bytes_of(std::span(slab.codes)));
  return slab;
}

std::vector<LabelTransfer::Neighbour> LabelTransfer::search(std::span<const float> query,
                                                            ThreadTeam& team) const {
  const Index n_queries = std::ssize(query) / n_latent_;
  const Index k = n_neighbours_;
  std::vector<Neighbour> nearest(n_queries * k, {INFINITY, 0});
  for (Index slab = 0; n_queries > 0 && slab + 1 < std::ssize(slab_starts_); ++slab) {
    const auto [latent, codes] = copied_slab(slab);
    if (codes.empty()) continue;
    const LatentPoints points{latent, static_cast<std::size_t>(n_latent_)};
    const LatentTree tree(static_cast<int>(n_latent_), points, {32});
    team.run([&](int thread) {
      std::vector<std::uint32_t> found(k);
      std::vector<float> squares(k);
      std::vector<Neighbour> both;
      for (Index cell = thread; cell < n_queries; cell += team.size()) {
        const auto best = rows_of(nearest, {cell, cell + 1}, k);
        both.assign(best.begin(), best.end());
        const std::size_t n = tree.knnSearch(&query[cell * n_latent_], k, found.data(), squares.data());
        for (std::size_t i = 0; i < n; ++i) both.push_back({std::sqrt(squares[i]), codes[found[i]]});
        std::ranges::inplace_merge(both, both.begin() + k, {}, &Neighbour::distance);
        std::copy_n(both.begin(), k, best.begin());
      }
    });
  }
  return nearest;
}

// scArches' weights: exp(-d s^2 / 4) at distance d, where s is the deviation of the neighbours' distances.
std::pair<std::int32_t, float> LabelTransfer::vote(std::span<Neighbour> neighbours) {
  const auto n = static_cast<double>(neighbours.size());
  const double least = neighbours[0].distance;
  double mean = 0;
  double variance = 0;
  for (const Neighbour& neighbour : neighbours) mean += neighbour.distance / n;
  for (const Neighbour& neighbour : neighbours)
    variance += (neighbour.distance - mean) * (neighbour.distance - mean) / n;

  std::ranges::stable_sort(neighbours, {}, &Neighbour::label);
  std::int32_t winner = neighbours[0].label;
  double total = 0;
  double most = 0;
  double of_label = 0;
  for (std::size_t i = 0; i < neighbours.size(); ++i) {
    const double weight = std::exp((least - neighbours[i].distance) * variance / 4);
    of_label = weight + (i > 0 && neighbours[i].label == neighbours[i - 1].label ? of_label : 0);
    total += weight;
    if (of_label > most) winner = neighbours[i].label;
    most = std::max(most, of_label);
  }
  return {winner, static_cast<float>(1 - most / total)};
}

void LabelTransfer::lay_out(const Hdf5Node& root, Index n_cells, Reporter& reporter) const {
  add_label_column(root, "transferred_label", labels_, n_cells, reporter);
  add_real_column(root, "uncertainty", n_cells, reporter);
}

void LabelTransfer::add_to(const RunOutput& output) const {
  const DataContext& context = output.context;
  output.labels.predicted_columns.emplace_back("transferred_label");
  const Index piece_cells =
      transfer_buffer_bytes / (n_neighbours_ * Index{sizeof(Neighbour)} + n_latent_ * Index{sizeof(float)});
  context.reporter.say(fmt::format("Transferring {} from each cell's {} in {}.", in_quotes(key_),
                                   counted(n_neighbours_, "nearest neighbour"), printable(path_.string())));
  extend_latent_file(
      output, piece_cells, [&](const SharedOutput& file, Range cells, std::span<const float> latent) {
        std::vector<std::int32_t> winners(cells.size());
        std::vector<float> uncertainty(cells.size());
        agree(context.cluster.world, [&] {
          std::vector<Neighbour> nearest = search(latent, context.team);
          for (Index i = 0; i < cells.size(); ++i)
            std::tie(winners[i], uncertainty[i]) = vote(rows_of(nearest, {i, i + 1}, n_neighbours_));
        });
        file.write<std::int32_t>("obs/transferred_label/codes", cells, winners);
        file.write<float>("obs/uncertainty", cells, uncertainty);
      });
}

}  // namespace syncyte
