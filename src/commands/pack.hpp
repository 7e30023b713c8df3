#pragma once

#include "atlas/inputs/data_options.hpp"
#include "core/reporter.hpp"
#include "job/run_options.hpp"

namespace syncyte {

struct PackRequest {
  std::vector<std::string> inputs;
  std::string out;
  DataOptions data;
  Index seed = 0;
  RunOptions running;
};

// Writes the input's counts, shuffled and in the compact code, with its obs and var. Collective over the
// world.
void pack(const PackRequest& request, const Cluster& cluster, Reporter& reporter);

}  // namespace syncyte
