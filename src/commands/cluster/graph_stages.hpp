#pragma once

#include "commands/cluster/cluster.hpp"
#include "commands/cluster/graph_state.hpp"
#include "commands/cluster/restriction.hpp"
#include "core/stopwatch.hpp"

namespace syncyte {

struct GraphJob {
  const ClusterRequest& request;
  const std::vector<double>& resolutions;
  const std::optional<Restriction>& restriction;
  const Identity& identity;
  const Cluster& cluster;
  Crew& crew;  // of this node
  Reporter& reporter;
  const Stopwatch& since_start;
};

// All by vertex, and on the first node alone.
struct GraphResults {
  GraphState state;
  Graph graph;
  SharedArray<PlanePoint> layout;
  UmapCurve curve;
  double neighbours_seconds = 0;
  double leiden_seconds = 0;
  double umap_seconds = 0;
};

// The most that a node holds at once.
Index graph_bytes(Index n_cells, Index width, const ClusterOptions& options);

// Collective over the world. All nodes share the search for neighbours, and the first does the rest. The
// embedding is freed as soon as it has served. A signal or --max-time throws Stopped, with the finished
// stages saved.
GraphResults run_graph_stages(const GraphJob& job, SharedArray<float> embedding, Index width);

}  // namespace syncyte
