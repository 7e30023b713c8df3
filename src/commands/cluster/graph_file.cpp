#include "commands/cluster/graph_file.hpp"

#include "inference/label_outputs.hpp"
#include "io/write/h5ad_writer.hpp"

namespace syncyte {
namespace {

constexpr Index entries_in_a_piece = 1 << 21;

// Turns rows of vertices into rows of cells. The crew's first rank writes.
class GraphWriter {
 public:
  GraphWriter(const std::filesystem::path& path, const GraphJob& job, const GraphResults& results)
      : job_(job),
        crew_(job.crew),
        results_(results),
        cell_of_(results.state.lists.point_of.values()),
        all_{0, std::ssize(cell_of_)},
        vertex_of_(crew_.array<PointId>(all_.size())) {
    crew_.for_each(all_.size(), [&](Index v) { vertex_of_[cell_of_[v]] = static_cast<PointId>(v); });
    with_file([&] { root_ = Hdf5Node::open_for_update(path); });
  }

  void write(const std::string& use_rep) {
    const NeighbourLists& lists = results_.state.lists;
    const Graph& graph = results_.graph;
    with_file([&] { add_dictionary(root(), "obsp"); });
    add_matrix(
        "obsp/distances", [&](Index v) { return lists.row(v); }, lists.nearest, lists.distances, false);
    add_matrix("obsp/connectivities", [&](Index v) { return graph.edges(v); }, graph.to, graph.weights, true);
    with_file([&] {
      const Hdf5Node uns = add_dictionary(root(), "uns");
      describe_neighbours(add_dictionary(uns, "neighbors"), use_rep);
      for (std::size_t i = 0; const std::string& key : cluster_keys(options())) add_clusters(uns, key, i++);
      if (options().umap) add_layout(uns);
    });
    with_file([&] { root_.value().close(); });
  }

 private:
  const ClusterOptions& options() const { return job_.request.graph; }
  const Hdf5Node& root() const { return root_.value(); }
  void with_file(const std::function<void()>& work) const { on_first_rank(crew_.ranks(), work); }

  template <class RowOf>
  void add_matrix(const std::string& name, const RowOf& row_of, const SharedArray<PointId>& to,
                  const SharedArray<float>& values, bool sorts) const {
    const SharedArray<Index> starts = crew_.array<Index>(all_.size() + 1);
    crew_.for_each(all_.size(), [&](Index v) { starts[cell_of_[v] + 1] = row_of(v).size(); });
    const Index n_entries = sum_into_starts(starts, crew_);
    with_file([&] {
      const Hdf5Node matrix = root().add_group(name);
      set_encoding(matrix, "csr_matrix", "0.1.0");
      matrix.set_numbers("shape", std::array{all_.size(), all_.size()});
      matrix.add_array<float>("data", {n_entries});
      matrix.add_array<PointId>("indices", {n_entries});
      // SciPy gives the indices the type of these.
      (std::in_range<std::int32_t>(n_entries) ? matrix.add_array<std::int32_t>("indptr", {starts.size()})
                                              : matrix.add_array<Index>("indptr", {starts.size()}))
          .template write<Index>({0, starts.size()}, starts.values());
    });

    const Index piece_cells = divide_up(entries_in_a_piece, n_entries / all_.size());
    const auto entries_of = [&](Range cells) { return Range{starts[cells.begin], starts[cells.end]}; };
    Index room = 0;
    for (Index i = 0; i < all_.pieces(piece_cells); ++i)
      room = std::max(room, entries_of(all_.piece(i, piece_cells)).size());
    const SharedArray<PointId> indices = crew_.array<PointId>(room);
    const SharedArray<float> data = crew_.array<float>(room);
    for (Index i = 0; i < all_.pieces(piece_cells); ++i) {
      const Range cells = all_.piece(i, piece_cells);
      const Range entries = entries_of(cells);
      crew_.for_ranges(cells.size(), 1 << 11, [&](Range own) {
        std::vector<std::pair<PointId, float>> row;
        for (Index cell = cells.begin + own.begin; cell < cells.begin + own.end; ++cell) {
          const Range edges = row_of(vertex_of_[cell]);
          row.clear();
          for (Index e = edges.begin; e < edges.end; ++e) row.emplace_back(cell_of_[to[e]], values[e]);
          if (sorts) std::ranges::sort(row, {}, &std::pair<PointId, float>::first);
          for (Index place = starts[cell] - entries.begin; const auto& entry : row) {
            std::tie(indices[place], data[place]) = entry;
            ++place;
          }
        }
      });
      with_file([&] {
        root()[name + "/indices"].write<PointId>(entries, indices.values().first(entries.size()));
        root()[name + "/data"].write<float>(entries, data.values().first(entries.size()));
      });
    }
  }

  // `value_of` takes a cell, and gives its row.
  template <class T, class ValueOf>
  void fill_by_cell(const Hdf5Node& array, const ValueOf& value_of) const {
    constexpr Index piece_cells = 1 << 18;
    std::vector<T> values;
    for (Index i = 0; i < all_.pieces(piece_cells); ++i) {
      const Range cells = all_.piece(i, piece_cells);
      values.clear();
      for (Index cell = cells.begin; cell < cells.end; ++cell)
        std::ranges::copy(value_of(cell), std::back_inserter(values));
      array.write<T>(cells, values);
    }
  }

  void describe_neighbours(const Hdf5Node& entry, const std::string& use_rep) const {
    add_entry(entry, "connectivities_key", "connectivities");
    add_entry(entry, "distances_key", "distances");
    const Hdf5Node params = add_dictionary(entry, "params");
    add_entry(params, "n_neighbors", options().n_neighbors);
    add_entry(params, "method", "umap");
    add_entry(params, "random_state", options().seed);
    add_entry(params, "metric", "euclidean");
    add_entry(params, "use_rep", use_rep);
  }

  void add_clusters(const Hdf5Node& uns, const std::string& key, std::size_t number) const {
    const Clustering& clustering = results_.state.clusterings[number];
    const std::optional<Restriction>& restriction = job_.restriction;
    std::vector<Category> labels =
        restriction ? restriction->labels(clustering.n_clusters) : std::vector<Category>();
    while (std::ssize(labels) < clustering.n_clusters) labels.emplace_back(std::to_string(labels.size()));
    add_label_column(root(), key, labels, all_.size(), job_.reporter);
    fill_by_cell<std::int32_t>(root()["obs"][key]["codes"], [&](Index cell) {
      const PointId cluster = clustering.cluster_of[vertex_of_[cell]];
      return std::array{restriction ? restriction->code(cell, cluster, clustering.n_clusters) : cluster};
    });
    const Hdf5Node entry = add_dictionary(uns, key);
    add_entry(entry, "modularity", clustering.modularity);
    const Hdf5Node params = add_dictionary(entry, "params");
    add_entry(params, "resolution", job_.resolutions[number]);
    add_entry(params, "random_state", options().seed);
    add_entry(params, "n_iterations", leiden_iterations);
  }

  void add_layout(const Hdf5Node& uns) const {
    fill_by_cell<float>(add_dense(root()["obsm"], "X_umap", all_.size(), 2), [&](Index cell) {
      const PlanePoint place = results_.layout[vertex_of_[cell]];
      return std::array{place.x, place.y};
    });
    const Hdf5Node params = add_dictionary(add_dictionary(uns, "umap"), "params");
    add_entry(params, "a", results_.curve.a);
    add_entry(params, "b", results_.curve.b);
  }

  const GraphJob& job_;
  Crew& crew_;
  const GraphResults& results_;
  std::span<const PointId> cell_of_;
  Range all_;
  SharedArray<PointId> vertex_of_;
  std::optional<Hdf5Node> root_;
};

}  // namespace

std::vector<std::string> cluster_keys(const ClusterOptions& options) {
  const std::string stem = options.restrict_to.empty() ? "leiden" : "leiden_R";
  std::vector<std::string> keys;
  keys.reserve(options.resolution.size());
  for (const std::string& resolution : options.resolution)
    keys.push_back(options.resolution.size() == 1 ? stem : fmt::format("{}_{}", stem, resolution));
  return keys;
}

void add_graph_results(const std::filesystem::path& path, const GraphJob& job, const GraphResults& results,
                       const std::string& use_rep) {
  GraphWriter(path, job, results).write(use_rep);
}

}  // namespace syncyte
