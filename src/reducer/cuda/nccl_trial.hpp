#pragma once

#include "reducer/gpu_module.hpp"

namespace syncyte::cuda {

// As GpuModule::time_sum.
double try_nccl(const GpuPeers& peers, Index n);

}  // namespace syncyte::cuda
