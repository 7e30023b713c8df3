#pragma once

#include "atlas/inputs/data_options.hpp"
#include "core/reporter.hpp"
#include "job/run_options.hpp"

namespace syncyte {

struct GenesRequest {
  std::vector<std::string> inputs;
  std::string out;
  DataOptions data;
  RunOptions running;
};

// Ranks the genes by Seurat v3, and writes scanpy's table as CSV. Collective over the world.
void write_variable_genes(const GenesRequest& request, const Cluster& cluster, Reporter& reporter);

}  // namespace syncyte
