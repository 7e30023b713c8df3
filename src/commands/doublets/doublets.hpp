#pragma once

#include "inference/model_request.hpp"
#include "optimizer/training_options.hpp"

namespace syncyte {

struct DoubletOptions {
  std::string sample_key;           // by default the model's batch key, or else the input
  std::optional<double> threshold;  // by default the schedule's
  Index min_sample_cells = 100;
  Index doublet_ratio = 2;
  std::string classifier;  // a saved SOLO model, for all samples
  bool save_classifiers = false;
  ScheduleKind schedule = ScheduleKind::automatic;
  std::optional<Index> max_epochs;
  std::optional<double> lr;

  template <class Self, class Visit>
  static void fields(Self& self, Visit&& visit) {
    visit("sample_key", self.sample_key);
    visit("threshold", self.threshold);
    visit("min_sample_cells", self.min_sample_cells);
    visit("doublet_ratio", self.doublet_ratio);
    visit("classifier", self.classifier);
    visit("save_classifiers", self.save_classifiers);
    visit("schedule", self.schedule);
    visit("max_epochs", self.max_epochs);
    visit("lr", self.lr);
  }
};

// `out` is a folder.
struct DoubletsRequest : ModelRequest {
  DoubletOptions solo;
};

// Scores every cell by SOLO within its sample, and writes the folder. Collective over the world.
void find_doublets(const DoubletsRequest& request, const Cluster& cluster, Reporter& reporter);

}  // namespace syncyte
