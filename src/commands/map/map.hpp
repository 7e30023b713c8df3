#pragma once

#include "commands/annotate.hpp"

namespace syncyte {

struct MapRequest {
  std::string model;
  TrainRequest run;  // the model's own options replace those here
  LabellingOptions labelling;
  bool ignore_labels = false;
  bool train_shared_categories = false;
  std::string reference_latent;
  Index n_neighbors = 50;  // as in scArches
  bool umap = true;
};

// Maps a query onto a reference by scArches, and writes the run's folder. Collective over the world.
void map_query(const MapRequest& request, const Cluster& cluster, Reporter& reporter);

}  // namespace syncyte
