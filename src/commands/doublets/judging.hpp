#pragma once

#include "commands/doublets/sample_cells.hpp"
#include "commands/doublets/verdict_log.hpp"
#include "core/stopwatch.hpp"
#include "training/devices/compute.hpp"

namespace syncyte {

struct Judging {
  const DoubletsRequest& request;  // with its key, schedule and threshold settled
  const Samples& samples;
  SampleCells& cells;
  const std::optional<Model>& classifier;  // for all samples, if one was given
  Compute& compute;                        // of this rank alone
  std::optional<VerdictLog>& log;          // on the first rank
  const Identity& identity;
  const DataContext& context;
  const Stopwatch& since_start;
};

// Collective over the world. Adds to the log the samples that it lacks. In a round, each thread of each rank
// trains one classifier. Throws Stopped, with a checkpoint saved, if it is asked to stop.
void judge_samples(const Judging& job);

}  // namespace syncyte
