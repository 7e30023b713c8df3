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
                  int n_threads, const Communicator& ranks);

// Gives the options that the user left alone the defaults of the model's own `train` in scvi-tools. The first
// is for those that are needed before the data is read, and the second for the rest, once the steps are
// settled.
void adopt_model_defaults(TrainRequest& request);
void adopt_habits(TrainRequest& request, const RunStart& start, Index n_cells);

}  // namespace syncyte
