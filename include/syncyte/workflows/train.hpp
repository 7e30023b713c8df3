#pragma once

#include "syncyte/core/reporter.hpp"
#include "syncyte/optimizer/training_options.hpp"
#include "syncyte/store/data_options.hpp"
#include "syncyte/workflows/run_options.hpp"

namespace syncyte {

struct TrainRequest {
  std::vector<std::string> inputs;
  std::string out;
  DataOptions data;
  ModelOptions model;
  TrainingOptions training;
  RunOptions running;
};

// Trains scVI, embeds every cell, and writes the run's folder. Collective over the world.
void train(const TrainRequest& request, const Cluster& cluster, Reporter& reporter);

}  // namespace syncyte
