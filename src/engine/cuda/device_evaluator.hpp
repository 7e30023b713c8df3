#pragma once

#include "engine/gpu_evaluator.hpp"
#include "engine/gpu_options.hpp"

namespace syncyte::cuda {

std::unique_ptr<GpuEvaluator> make_device_evaluator(const TrainedWeights& model, Index max_draws,
                                                    const GpuOptions& options);

}  // namespace syncyte::cuda
