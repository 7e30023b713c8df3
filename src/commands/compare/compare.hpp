#pragma once

#include "atlas/inputs/data_options.hpp"
#include "core/reporter.hpp"
#include "job/run_options.hpp"

namespace syncyte {

struct CompareRequest {
  std::vector<std::string> runs;  // folders of runs or of sweeps, or files with an embedding
  std::string out;
  DataOptions data;  // the keys, and the tables and the condition, for the cells of the first run
  std::string use_rep;
  Index sample = 30'000;
  Index seed = 0;
  bool baseline = true;
  std::vector<std::string> counts;  // for the baseline, in place of the first run's inputs
  RunOptions running;
};

// Scores each run's integration on the same cells, and writes the folder. Collective over the world.
void compare_runs(const CompareRequest& request, const Cluster& cluster, Reporter& reporter);

}  // namespace syncyte
