#pragma once

#include "syncyte/core/machine.hpp"
#include "trainer.hpp"

// history.csv and run.json, which docs/formats.md describes.
namespace syncyte {

std::string history_csv(std::span<const EpochRecord> history);

struct RunRecord {
  const TrainRequest& request;
  const Dataset& dataset;
  const CellColumns& columns;
  const TrainingData& data;
  const Schedule& schedule;
  const TrainingResult& result;
  const Reducer& reducer;
  EngineKind engine;
  std::vector<PhaseTime> engine_phases;
  int threads;
  MemoryUse after_training;
  double load_seconds;
  double output_seconds;
  double total_seconds;
};

// Collective over the world.
std::string run_json(const RunRecord& run, const Cluster& cluster);

}  // namespace syncyte
