#include "graph/scores/components.hpp"

#include <boost/graph/compressed_sparse_row_graph.hpp>
#include <boost/graph/strong_components.hpp>

namespace syncyte {

Index largest_strong_component(std::span<const Arc> arcs, Index n_vertices) {
  const boost::compressed_sparse_row_graph<> graph(boost::edges_are_sorted, arcs.begin(), arcs.end(),
                                                   n_vertices);
  std::vector<std::size_t> components(n_vertices);
  std::vector<Index> sizes(boost::strong_components(
      graph, boost::make_iterator_property_map(components.begin(), get(boost::vertex_index, graph))));
  for (const std::size_t component : components) ++sizes[component];
  return std::ranges::max(sizes);
}

}  // namespace syncyte
