#pragma once

#include "engine/cuda/device_engine.hpp"
#include "reducer/gpu_module.hpp"

namespace syncyte::cuda {

// Training on a GPU, with `engine`, which has not been started. Each rank keeps the whole model and Adam's
// moments on its own GPU, and makes the same update.
std::unique_ptr<GpuLearner> make_device_learner(std::unique_ptr<DeviceEngine> engine,
                                                const LearnerSetup& setup, bool keeps_cells);

}  // namespace syncyte::cuda
