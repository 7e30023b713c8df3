#pragma once

#include "checkpoint.hpp"
#include "outputs/run_directory.hpp"
#include "outputs/run_record.hpp"
#include "recipe.hpp"
#include "shortcuts.hpp"

namespace syncyte {

// A run whose input is loaded.
struct Run {
  const TrainRequest& request;
  const Cluster& cluster;
  ThreadTeam& team;
  Reporter& reporter;
  const Stopwatch& since_start;
  Compute& compute;
  RunDirectory& out;
  const std::filesystem::path& scratch;
  const Dataset& dataset;
  const Recipe& recipe;
  const RunStart& start;
  const ParameterLayout& layout;
  const TrainingData& data;
  Store& store;
  const LibraryPrior& prior;
  const DataIdentity& data_identity;
  const Identity& identity;
  Shortcuts& shortcuts;
};

// Trains until the schedule ends. Collective over the world.
void fit(const Run& run, Sampler& sampler, const Schedule& schedule, TrainingState& state, RunRecord& record);

// In a step; at least 1.
Index most_own_blocks(const Run& run);
// The cells that this rank validates and trains on, a block at a time.
void for_each_used_block(const Run& run, const std::function<void(CellList)>& visit);
std::vector<Index> first_used_block(const Run& run);

// Collective. Embeds every cell, and writes the run's files.
void write_results(const Run& run, const TrainingState& state, RunRecord& record);

}  // namespace syncyte
