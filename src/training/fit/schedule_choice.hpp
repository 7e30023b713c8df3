#pragma once

#include "training/fit/run_start.hpp"

// Which schedule a run takes.
namespace syncyte {

// Settles `automatic`. Returns the option that made it scvi-tools' schedule, if one did.
std::optional<std::string> choose_schedule(TrainRequest& request);

// What each GPU takes in a step of the fast schedule, unless it is told.
Index blocks_per_gpu(const TrainingOptions& options, const DataShape& shape, Index n_cells, int n_gpus);

// Gives the blocks of a step, and the epochs, their defaults for this run.
void settle_steps(TrainingOptions& options, const RunStart& start, EngineKind engine, Index n_cells,
                  int n_ranks);

}  // namespace syncyte
