#include "commands/map/comparison.hpp"

#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>

#include "commands/cluster/graph_stages.hpp"
#include "commands/map/novelty.hpp"
#include "commands/map/votes.hpp"
#include "core/text.hpp"
#include "graph/search/neighbour_index.hpp"
#include "inference/label_outputs.hpp"
#include "report/whole_picture.hpp"

namespace syncyte {
namespace {

// Reads a column of the picture, whose cells are the reference's and then the query's. `values` are those of
// the cells from `first` on.
template <class T>
auto reader_of(std::span<const T> values, Index first, T none) {
  return [=](Range cells, std::span<T> out) {
    for (Index i = 0, place = cells.begin - first; i < cells.size(); ++i, ++place)
      out[i] = Range{0, std::ssize(values)}.contains(place) ? values[place] : none;
  };
}

}  // namespace

struct ReferenceComparison::Findings {
  // By cell of the reference.
  SharedArray<std::int32_t> codes;
  SharedArray<PlanePoint> layout;
  // By cell of the query.
  SharedArray<float> logarithms;  // of its misfit, and then of its own novelty
  SharedArray<std::int32_t> labels;
  SharedArray<float> uncertainty;
  SharedArray<float> novelty;
  SharedArray<PlanePoint> places;
};

ReferenceComparison::ReferenceComparison(const MapRequest& request, std::string key, const Model& model,
                                         InputWatch& watch, Reporter& reporter)
    : request_(request),
      reference_(request, std::move(key), model, watch, reporter),
      n_voters_(std::min(request.n_neighbors, reference_.n_labelled())) {
  require_between("--n-neighbors", request.n_neighbors, 1, 10'000);
}

// For a slab of the reference, and again for the query cells in hand. Large searches are approximate, and
// depend on the slabs, so this is the same wherever there is enough memory.
Index ReferenceComparison::room(const Cluster& cluster) const {
  const Index budget = cluster.world.combine(memory_budget(request_.run.running, cluster, 0), Combine::min);
  return static_cast<Index>(std::bit_floor<std::uint64_t>(std::clamp<Index>(budget / 4, 32 << 20, 1 << 30)));
}

void ReferenceComparison::take_reference(const DataContext& context, Identity& of_results) {
  const auto [labelled, all] = reference_.take(context);
  of_results["--reference-latent"] =
      fmt::format("{} of {} in {}", counted(n_voters_, "neighbour"), in_quotes(reference_.key()), labelled);
  of_results["the identity of the reference's latent and UMAP"] = all;
  of_results["--umap"] = fmt::format("{}", request_.umap);
  const bool can_lay_out = graph_bytes(reference_.size(), reference_.width(), {}) <= room(context.cluster);
  places_cells_ = request_.umap && (reference_.has_umap() || can_lay_out);
  if (request_.umap && !places_cells_) {
    context.reporter.warn(
        fmt::format("{} has no UMAP, and is too large to make one in passing, so the query gets none. Run "
                    "syncyte cluster "
                    "on it once, and give that folder to --reference-latent.",
                    printable(reference_.path().string())));
  }
}

void ReferenceComparison::lay_out(const Hdf5Node& root, Index n_cells, Reporter& reporter) const {
  add_label_column(root, "transferred_label", reference_.labels(), n_cells, reporter);
  add_real_column(root, "uncertainty", n_cells, reporter);
  add_real_column(root, "novelty", n_cells, reporter);
  if (places_cells_) add_dense(root["obsm"], "X_umap", n_cells, 2);
}

SharedArray<PlanePoint> ReferenceComparison::reference_layout(Crew& crew, Reporter& reporter) const {
  if (reference_.has_umap()) return reference_.umap(crew);
  reporter.say("The reference has no UMAP, so the query goes on the one that syncyte cluster would give it.");
  const SharedArray<float> latent = reference_.latent({0, reference_.size()}, crew);
  return umap({&latent[0], reference_.size(), reference_.width()}, default_min_dist, graph_key(0), crew);
}

void ReferenceComparison::compare(const RunOutput& output, Index room, Findings& findings, Crew& crew) const {
  const ReferenceSearch search(reference_, room, crew);
  const Index n_near = std::min(default_neighbours, reference_.size());
  const float typical = search.typical_distance(n_near);
  const bool all_vote = reference_.n_labelled() == reference_.size();
  const Index width = reference_.width();
  const Range all{0, findings.logarithms.size()};
  const Index n_pieces = divide_up(
      all.size() * (8 * (n_voters_ + n_near) + 4 * width) + NeighbourIndex::bytes_for(all.size(), width),
      room);
  for (Index piece = 0; piece < n_pieces; ++piece) {
    const Range cells = all.part(piece, n_pieces);
    const SharedArray<float> latent = crew.array<float>(cells.size() * width);
    crew.once([&] {
      Hdf5Node::open(output.path)["obsm/" + latent_key(output.model.options)].read(cells, latent.values());
      if (!are_coordinates(latent.values()))
        fail("The latent of some cells is huge or not a number. Standardise any continuous covariates.");
      return 0;
    });
    const Points queries{&latent[0], cells.size(), width};
    const NearestCells near = search.nearest(queries, all_vote ? std::max(n_voters_, n_near) : n_near);
    const NearestCells labelled =
        all_vote ? NearestCells() : search.nearest(queries, n_voters_, findings.codes.values());
    crew.for_each(cells.size(), [&](Index i) {
      const Index cell = cells.begin + i;
      const Vote vote =
          vote_on_label((all_vote ? near : labelled).of(i).first(n_voters_), findings.codes.values());
      findings.labels[cell] = vote.label;
      findings.uncertainty[cell] = vote.uncertainty;
      const std::span<const NearPoint> nearest = near.of(i).first(n_near);
      findings.logarithms[cell] = log_novelty(mean_distance(nearest) / typical, findings.logarithms[cell]);
      if (places_cells_) findings.places[cell] = place_among(nearest, findings.layout.values());
    });
    pool_novelty(queries, slice(findings.logarithms.values(), cells), slice(findings.novelty.values(), cells),
                 crew);
  }
}

void ReferenceComparison::write(const std::filesystem::path& path, const Findings& findings) const {
  const Range all{0, findings.labels.size()};
  Hdf5Node root = Hdf5Node::open_for_update(path);
  root["obs/transferred_label/codes"].write<std::int32_t>(all, findings.labels.values());
  root["obs/uncertainty"].write<float>(all, findings.uncertainty.values());
  root["obs/novelty"].write<float>(all, findings.novelty.values());
  if (places_cells_)
    root["obsm/X_umap"].write<float>(all, {&findings.places[0].x, 2 * findings.places.values().size()});
  root.close();
}

std::string ReferenceComparison::picture(const Findings& findings) const {
  std::vector<PlanePoint> layout(findings.layout.values().begin(), findings.layout.values().end());
  layout.insert(layout.end(), findings.places.values().begin(), findings.places.values().end());
  const Index first = reference_.size();
  const std::array categorical{
      ColourColumn{"transferred_label", ColumnUse::prediction, reference_.labels(),
                   reader_of<std::int32_t>(findings.labels.values(), first, -1)},
      ColourColumn{"reference: " + reference_.key(), ColumnUse::label, reference_.labels(),
                   reader_of<std::int32_t>(findings.codes.values(), 0, -1)}};
  const std::array numbers{
      NumberColumn{"novelty", reader_of<float>(findings.novelty.values(), first, NAN)},
      NumberColumn{"uncertainty", reader_of<float>(findings.uncertainty.values(), first, NAN)}};
  Json json = whole_picture(layout, categorical, numbers, graph_key(0));
  for (Json& column : json["columns"])
    column["none"] = column.value("use", "") == "label" ? "(query, or unlabelled)" : "(reference)";
  return json_text(json, -1);
}

void ReferenceComparison::add_to(const RunOutput& output) const {
  const DataContext& context = output.context;
  const Cluster& cluster = context.cluster;
  output.labels.predicted_columns.emplace_back("transferred_label");
  context.reporter.say(fmt::format("Transferring {} from each cell's {} in {}.", in_quotes(reference_.key()),
                                   counted(n_voters_, "nearest neighbour"),
                                   printable(reference_.path().string())));
  Findings findings{.logarithms = log_misfits(output)};
  const Index bytes = room(cluster);
  Crew crew(cluster.node, cluster, context.team);
  agree(cluster.world, [&] {
    if (cluster.node_index > 0) return;
    const Index n = findings.logarithms.size();
    if (places_cells_) {
      findings.layout = reference_layout(crew, context.reporter);
      findings.places = crew.array<PlanePoint>(n);
    }
    findings.codes = reference_.codes(crew);
    findings.labels = crew.array<std::int32_t>(n);
    findings.uncertainty = crew.array<float>(n);
    findings.novelty = crew.array<float>(n);
    compare(output, bytes, findings, crew);
  });
  on_first_rank(cluster.world, [&] {
    write(output.path, findings);
    if (places_cells_ && request_.run.running.report) output.labels.reference_picture = picture(findings);
  });
}

}  // namespace syncyte
