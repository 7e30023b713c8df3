#pragma once

#include "core/reporter.hpp"
#include "training/request.hpp"

namespace syncyte {

struct ModuleRequest {
  std::string folder;  // has model.pt and handover.h5ad, and gets model.h5 and history.csv
  std::string counts;  // an AnnData
  TrainingOptions training;
  LabellingOptions labelling;
  RunOptions running;
};

// Trains a module of scvi-tools from its present weights, for the Python package's `accelerate`. All ranks
// are on the node of that process. Whatever it refuses, scvi-tools trains instead. Collective over the world.
void fit_module(ModuleRequest request, const Cluster& cluster, Reporter& reporter);

}  // namespace syncyte
