#pragma once

#include "run.hpp"

// Which schedule a run takes.
namespace syncyte {

// Settles `automatic`. Returns the option that made it scvi-tools' schedule, if one did.
std::optional<std::string> choose_schedule(TrainRequest& request);

// What each GPU takes in a step of the fast schedule, unless it is told.
Index blocks_per_gpu(const TrainingOptions& options, const DataShape& shape, Index n_cells, int n_gpus);

Schedule plan_schedule(const Run& run, const TrainingOptions& options, const Sampler& sampler);

// Says what the fast schedule would have done, but for `option`.
void offer_fast_schedule(const Run& run, const std::string& option, const Sampler& sampler);

}  // namespace syncyte
