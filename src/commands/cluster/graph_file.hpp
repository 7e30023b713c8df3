#pragma once

#include "commands/cluster/graph_stages.hpp"

// The graph, the clusters and the UMAP in an h5ad file, as scanpy leaves them.
namespace syncyte {

// The column of obs for each resolution.
std::vector<std::string> cluster_keys(const ClusterOptions& options);

// Collective over the first node. The file has its obs and obsm, and `use_rep` is the embedding's name.
void add_graph_results(const std::filesystem::path& path, const GraphJob& job, const GraphResults& results,
                       const std::string& use_rep);

}  // namespace syncyte
