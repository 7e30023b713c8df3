#pragma once

#include "atlas/inputs/data_options.hpp"
#include "core/reporter.hpp"
#include "graph/umap/umap.hpp"
#include "job/run_options.hpp"

namespace syncyte {

struct ClusterOptions {
  std::string use_rep;  // by default the latent of a model, or else X_pca
  Index n_neighbors = default_neighbours;
  std::vector<std::string> resolution{"1"};  // as they were typed, which is how they name their columns
  std::string restrict_to;
  std::vector<std::string> restrict_categories;
  bool umap = true;
  double min_dist = default_min_dist;
  Index seed = 0;

  template <class Self, class Visit>
  static void fields(Self& self, Visit&& visit) {
    visit("use_rep", self.use_rep);
    visit("n_neighbors", self.n_neighbors);
    visit("resolution", self.resolution);
    visit("restrict_to", self.restrict_to);
    visit("restrict_categories", self.restrict_categories);
    visit("umap", self.umap);
    visit("min_dist", self.min_dist);
    visit("seed", self.seed);
  }
};

struct ClusterRequest {
  std::string latent;  // a run's folder, or an AnnData
  std::string out;
  DataOptions data;  // its modality, encoding, obs, cells and batch_key
  ClusterOptions graph;
  RunOptions running;
};

// Refuses options that are out of range.
std::vector<double> checked_resolutions(const ClusterOptions& options);

// Finds every cell's neighbours, Leiden clusters and place in a UMAP, and writes the folder. Collective over
// the world.
void cluster_cells(const ClusterRequest& request, const Cluster& cluster, Reporter& reporter);

}  // namespace syncyte
