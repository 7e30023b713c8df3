#pragma once

#include "atlas/inputs/data_options.hpp"
#include "core/reporter.hpp"
#include "job/run_options.hpp"

namespace syncyte {

struct ExportRequest {
  std::vector<std::string> inputs;
  std::string out;               // its ending gives the format: .h5ad, .zarr, or .h5 for 10x
  std::optional<bool> compress;  // by default, all but h5ad
  DataOptions data;
  RunOptions running;
};

// Writes the chosen cells' counts, with their columns and embeddings. Collective over the world.
void export_atlas(const ExportRequest& request, const Cluster& cluster, Reporter& reporter);

}  // namespace syncyte
