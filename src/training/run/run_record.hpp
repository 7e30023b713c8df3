#pragma once

#include <nlohmann/json_fwd.hpp>

#include "job/identities.hpp"
#include "training/fit/fit.hpp"
#include "training/run/recipe.hpp"

// history.csv and run.json, which docs/reference/outputs.md describes.
namespace syncyte {

using Json = nlohmann::ordered_json;
// Bytes that are not UTF-8 become U+FFFD. An `indent` of -1 gives one line.
std::string json_text(const Json& json, int indent);

std::string history_csv(std::span<const RoundRecord> history, bool has_classes);

struct RunRecord {
  const TrainRequest& request;
  const Recipe& recipe;
  const Dataset& dataset;
  const CellColumns& columns;
  const AtlasView& view;
  const Fit& fit;
  const Identity& identity;
  const Compute& compute;
  int threads;
  MemoryUse after_output;
  double load_seconds;
  double output_seconds;
  double report_seconds;
  double total_seconds;
  LabelFacts labels;
  Identities identities;
};

// Collective over the world.
Json run_json(const RunRecord& run, const Cluster& cluster);

struct FinishedRun {
  Identity identity;
  std::vector<std::string> unmet_options;  // of the training, that are given now and that it did not have
};
// Collective. From its run.json.
FinishedRun read_finished_run(const std::filesystem::path& folder, const TrainingOptions& training,
                              const Communicator& ranks);

}  // namespace syncyte
