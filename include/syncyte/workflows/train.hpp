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
  // For `train`: a model to go on from, whose options, genes and columns are then the run's.
  std::string init_from;
  // The options that the user named, as in "max-epochs". One counts as given even at its default value.
  std::set<std::string> named;
};

// Trains scVI, embeds every cell, and writes the run's folder. Collective over the world.
void train(const TrainRequest& request, const Cluster& cluster, Reporter& reporter);

}  // namespace syncyte
