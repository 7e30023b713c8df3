#pragma once

#include <nccl.h>

#include "engine/cuda/device/runtime.hpp"
#include "reducer/gpu_module.hpp"

namespace syncyte::cuda {

std::string describe_failure(ncclResult_t result, const char* call);
// Collective over the world. It throws on every rank or on none.
ncclUniqueId share_identifier(const GpuPeers& peers);

// Sums arrays over the ranks' GPUs. Graphs that have captured its work must be destroyed before it is.
// Its destruction is collective.
class NcclReducer {
 public:
  // Collective over the world.
  explicit NcclReducer(const GpuPeers& peers);

  // Queues a sum in place. All ranks queue the same sums in the same order.
  void sum(float* values, Index n, const Stream& stream) const;
  // Throws if a sum has failed, in which case it will never end.
  void check_health() const;

  static std::string version();

 private:
  Owned<ncclComm_t, ncclCommDestroy> ranks_;
};

}  // namespace syncyte::cuda
