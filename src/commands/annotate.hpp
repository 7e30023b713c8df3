#pragma once

#include "commands/train.hpp"

namespace syncyte {

struct AnnotateRequest {
  std::string model;
  TrainRequest run;  // the model's own options replace those here
  LabellingOptions labelling;
  bool linear_classifier = false;
};

// Trains scANVI from a trained scVI model, labels every cell, and writes the run's folder. Collective over
// the world.
void annotate(const AnnotateRequest& request, const Cluster& cluster, Reporter& reporter);

}  // namespace syncyte
