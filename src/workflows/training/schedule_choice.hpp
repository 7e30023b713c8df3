#pragma once

#include "run.hpp"

// Which schedule a run takes.
namespace syncyte {

// Settles `automatic`. Returns the option that made it scvi-tools' schedule, if one did.
std::optional<std::string> choose_schedule(TrainRequest& request);

Schedule plan_schedule(const Run& run, const TrainingOptions& options, const Sampler& sampler);

// Says what the fast schedule would have done, but for `option`.
void offer_fast_schedule(const Run& run, const std::string& option, const Sampler& sampler);

}  // namespace syncyte
