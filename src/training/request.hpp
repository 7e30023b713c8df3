#pragma once

#include <set>

#include "atlas/inputs/data_options.hpp"
#include "job/run_options.hpp"
#include "optimizer/training_options.hpp"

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

// Refuses options that are out of range, or that do not go together.
void check(const TrainRequest& request);

// The names and defaults are scvi-tools'.
struct LabellingOptions {
  std::string unlabeled_category;
  std::optional<Index> n_samples_per_label;
  double classification_ratio = 50;
};

}  // namespace syncyte
