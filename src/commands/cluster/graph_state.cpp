#include "commands/cluster/graph_state.hpp"

#include "io/bytes/seal.hpp"
#include "training/state/checkpoint.hpp"

namespace syncyte {
namespace {

constexpr const char* graph_checkpoint_format = "syncyte graph checkpoint";
constexpr Index graph_checkpoint_version = 1;

template <class T>
void store_array(const Hdf5Node& group, const std::string& name, const SharedArray<T>& array) {
  group.add_array<T>(name, {array.size()}, array.values());
}

}  // namespace

void save_graph_checkpoint(const std::filesystem::path& folder, const Identity& identity,
                           const GraphState& state) {
  PendingFile file(folder / graph_checkpoint_name, random_mark());
  Hdf5Node root = Hdf5Node::create(file.path(), seal_bytes);
  root.set_text("format", graph_checkpoint_format);
  root.set_number("format_version", graph_checkpoint_version);
  root.set_number("clusterings", std::ssize(state.clusterings));
  write_identity(root, identity);
  store_array(root, "cell_of_vertex", state.lists.point_of);
  store_array(root, "nearest", state.lists.nearest);
  store_array(root, "distances", state.lists.distances);
  for (Index i = 0; const Clustering& clustering : state.clusterings) {
    const std::string name = fmt::format("clusters_{}", i++);
    store_array(root, name, clustering.cluster_of);
    root[name].set_number("clusters", clustering.n_clusters);
    root[name].set_number("modularity", clustering.modularity);
  }
  root.close();
  seal(file.path());
  file.commit();
}

GraphState restore_graph_checkpoint(const std::filesystem::path& folder, const Identity& identity,
                                    Crew& crew) {
  std::optional<Hdf5Node> root;
  const Index n_clusterings = crew.once([&]() -> Index {
    if (!std::filesystem::exists(folder / graph_checkpoint_name)) return -1;
    root = open_sealed_checkpoint(folder / graph_checkpoint_name, graph_checkpoint_format,
                                  graph_checkpoint_version);
    require_same(identity, read_identity(*root), folder);
    return root->numbers_attribute<Index>("clusterings").at(0);
  });
  GraphState state;
  if (n_clusterings < 0) return state;

  const auto load = [&]<class T>(const std::string& name, SharedArray<T>& array) {
    array = crew.array<T>(crew.once([&] { return root.value()[name].rows(); }));
    crew.once([&] {
      root.value()[name].read<T>({0, array.size()}, array.values());
      return 0;
    });
  };
  load("cell_of_vertex", state.lists.point_of);
  load("nearest", state.lists.nearest);
  load("distances", state.lists.distances);
  state.lists.k = state.lists.nearest.size() / state.lists.size();
  for (Index i = 0; i < n_clusterings; ++i) {
    const std::string name = fmt::format("clusters_{}", i);
    Clustering& clustering = state.clusterings.emplace_back();
    load(name, clustering.cluster_of);
    clustering.n_clusters = crew.once([&] {
      clustering.modularity = root.value()[name].numbers_attribute<double>("modularity").at(0);
      return root.value()[name].numbers_attribute<Index>("clusters").at(0);
    });
  }
  return state;
}

}  // namespace syncyte
