#pragma once

#include "commands/cluster/cluster.hpp"
#include "commands/markers.hpp"
#include "optimizer/training_options.hpp"

namespace syncyte {

// docs/guides/atlas.md has the reasons for the defaults.
struct AtlasRequest {
  AtlasRequest();

  std::vector<std::string> inputs;
  std::string out;
  DataOptions data;
  double n_mads = default_mads;
  ModelOptions model;
  TrainingOptions training;  // its seed is that of every step
  bool doublets = true;
  std::optional<double> doublet_threshold;
  ClusterOptions graph;
  MarkerOptions markers;  // the groups are the clusters of the first resolution
  RunOptions running;
};

// Takes raw counts through every step to a clustered atlas, and writes the folder. A step that the folder
// already has, from the same inputs and options, is kept. Collective over the world.
void build_atlas(const AtlasRequest& request, const Cluster& cluster, Reporter& reporter);

}  // namespace syncyte
