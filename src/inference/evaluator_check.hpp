#pragma once

#include <string>

#include "engine/gpu_evaluator.hpp"

namespace syncyte {

inline constexpr Index trial_draws = 24;

// A GPU's evaluator against the CPUs', on the user's model and made-up cells. Returns what differs, or
// nothing.
std::string check_evaluator(GpuEvaluator& gpu, const TrainedWeights& model);

}  // namespace syncyte
