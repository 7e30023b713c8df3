#pragma once

#include "atlas/inputs/data_options.hpp"
#include "core/reporter.hpp"
#include "job/run_options.hpp"

namespace syncyte {

struct PseudobulkRequest {
  std::vector<std::string> inputs;
  std::string out;
  std::string groupby;  // a column, or several with commas between
  DataOptions data;
  RunOptions running;
};

// Writes each group's summed counts as h5ad. Collective over the world.
void pseudobulk(const PseudobulkRequest& request, const Cluster& cluster, Reporter& reporter);

}  // namespace syncyte
