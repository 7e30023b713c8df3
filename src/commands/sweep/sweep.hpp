#pragma once

#include <functional>

#include "core/reporter.hpp"
#include "training/request.hpp"

namespace syncyte {

inline constexpr Index most_swept_models = 10'000;

// One combination of the swept options.
struct SweepVariant {
  std::vector<std::string> values;  // by option, as they were written
  TrainRequest request;             // whose `out` is the folder of all
};

struct SweepRequest {
  std::vector<std::string> options;    // that are swept, as in "n-latent"
  std::vector<SweepVariant> variants;  // at least one. They read the same matrix, and choose the same cells
  bool varies_genes = false;           // they differ in an option that chooses genes
  std::string split_by;
  std::optional<Index> ranks_per_model;
  // Tells the reporter whether this rank speaks. The first of each group does, while the models train.
  std::function<void(bool)> set_speaks = [](bool /*speaks*/) {};
};

// Trains a model for each variant and each category of `split_by`, on one copy of the counts, and writes
// their folders and runs.csv. A model that fails is an error only once the others are done. Collective over
// the world.
void train_many(const SweepRequest& request, const Cluster& cluster, Reporter& reporter);

}  // namespace syncyte
