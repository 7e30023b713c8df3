#pragma once

#include "commands/sweep/model_list.hpp"
#include "core/stopwatch.hpp"
#include "dataset/dataset.hpp"

namespace syncyte {

struct ModelQueue {
  const SweepRequest& request;
  std::span<const ListedModel> models;
  HeldPart part;  // but for the code
  const InputWatch& watch;
  int threads;  // of each rank
  const Stopwatch& since_start;
};

// Collective over the world. Groups of ranks take the models, the longest first, until none is left or the
// job is to stop. Every rank gets all outcomes.
std::vector<ModelOutcome> work_through(const ModelQueue& queue, const Cluster& cluster, Reporter& reporter);

}  // namespace syncyte
