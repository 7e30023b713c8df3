#pragma once

#include "atlas/inputs/data_options.hpp"
#include "core/reporter.hpp"
#include "job/run_options.hpp"

namespace syncyte {

struct QcRequest {
  std::vector<std::string> inputs;
  std::string out;
  DataOptions data;  // its limits on a cell's or a gene's counts mark outliers, and leave nothing out
  double n_mads = default_mads;
  RunOptions running;
};

// Refuses options that are out of range.
void check(const QcRequest& request);

// Measures every cell and gene, marks the outliers, and writes the folder. Collective over the world.
void control_quality(const QcRequest& request, const Cluster& cluster, Reporter& reporter);

}  // namespace syncyte
