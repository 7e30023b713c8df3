#pragma once

#include "compute.hpp"
#include "recipe.hpp"
#include "syncyte/core/machine.hpp"
#include "trainer.hpp"

// history.csv and run.json, which docs/formats.md describes.
namespace syncyte {

std::string history_csv(std::span<const EpochRecord> history, bool has_classes);

struct RunRecord {
  const TrainRequest& request;
  const Recipe& recipe;
  const Dataset& dataset;
  const CellColumns& columns;
  const TrainingData& data;
  const Schedule& schedule;
  const TrainingProgress& result;
  const Identity& identity;
  const Compute& compute;
  Index n_weights;
  LearnerFacts learner;
  int threads;
  MemoryUse after_training;
  double load_seconds;
  double output_seconds;
  double total_seconds;
  LabelFacts labels;
};

// Collective over the world.
std::string run_json(const RunRecord& run, const Cluster& cluster);

// From the run.json of a finished run. It has the inputs too, by name.
Identity read_identity(const std::filesystem::path& path);
Identity identify_inputs(const std::vector<std::string>& inputs);

}  // namespace syncyte
