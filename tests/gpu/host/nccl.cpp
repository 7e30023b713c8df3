#include <fcntl.h>
#include <nccl.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <memory>
#include <utility>

#include "host_gpu.hpp"

using host_gpu::require;

namespace {

constexpr int max_ranks = 8;
constexpr std::size_t max_floats = 1 << 22;

// In a file that all ranks map. Sums alternate between two slots, so a rank may be one ahead of another.
struct Exchange {
  std::atomic<int> joined;
  std::atomic<int> left;
  std::array<int, max_ranks> devices;
  std::array<std::atomic<long>, max_ranks> offered;
  std::array<std::array<std::size_t, 2>, max_ranks> sizes;
  std::array<std::array<std::array<float, max_floats>, 2>, max_ranks> values;
};

}  // namespace

struct HostCommunicator {
  int rank;
  int size;
  Exchange* exchange;
  std::string path;
  long sums = 0;
  bool is_in_use = false;
  ncclResult_t error = ncclInProgress;  // until all ranks have joined
  // A copy is in each queued or captured sum.
  std::shared_ptr<bool> is_aborted = std::make_shared<bool>(false);
};

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "remote process exited or there was a network error" : "invalid usage";
}
const char* ncclGetLastError(ncclComm_t /*communicator*/) {
  return "said the stand-in";
}

ncclResult_t ncclGetVersion(int* version) {
  *version = 0;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  // The fault is a machine with no network interface up.
  if (host_gpu::has_fault("no_interface")) return ncclInvalidUsage;
  std::snprintf(id->internal, sizeof(id->internal), "/tmp/host-nccl-%d-%u", getpid(), std::random_device()());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  ++host_gpu::counts().communicators;
  // The fault is a rank that cannot join, as on a MIG slice.
  if (host_gpu::has_fault("nccl_refuses")) return ncclInvalidUsage;
  require(rank >= 0 && rank < size && size <= max_ranks && id.internal[0] == '/',
          "every rank needs the first one's identifier");
  const int file = open(id.internal, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  require(ftruncate(file, sizeof(Exchange)) == 0, "the stand-in needs a file in /tmp");
  auto* const exchange =
      static_cast<Exchange*>(mmap(nullptr, sizeof(Exchange), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  close(file);
  exchange->devices[rank] = host_gpu::device();
  ++exchange->joined;
  *communicator = new HostCommunicator{rank, size, exchange, id.internal};
  ncclResult_t state = ncclInProgress;
  for (; config->blocking == 1 && state == ncclInProgress; sched_yield())
    ncclCommGetAsyncError(*communicator, &state);
  return state;
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int size, ncclUniqueId id, int rank) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  return ncclCommInitRankConfig(communicator, size, id, rank, &config);
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  *communicator->is_aborted = true;
  unlink(communicator->path.c_str());
  munmap(communicator->exchange, sizeof(Exchange));
  delete communicator;
  return ncclSuccess;
}

// It waits for all ranks, as the real one does for those of a node.
ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  require(communicator->is_aborted.use_count() == 1,
          "a communicator must outlast its sums and the graphs that captured them");
  for (++communicator->exchange->left; communicator->exchange->left < communicator->size;) sched_yield();
  return ncclCommAbort(communicator);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* error) {
  const Exchange& all = *communicator->exchange;
  if (communicator->error == ncclInProgress && all.joined == communicator->size) {
    unlink(communicator->path.c_str());
    const auto sharing =
        std::count(all.devices.begin(), all.devices.begin() + communicator->size, host_gpu::device());
    communicator->error = sharing > 1 ? ncclInvalidUsage : ncclSuccess;
  }
  *error = communicator->error;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, std::size_t count, ncclDataType_t /*type*/,
                           ncclRedOp_t /*operation*/, ncclComm_t communicator, cudaStream_t stream) {
  for (const void* array : {from, static_cast<const void*>(to)})
    host_gpu::require_on_device(array, count * sizeof(float));
  require(communicator->error != ncclInProgress, "a communicator is not used before it is ready");
  require(count <= max_floats, "the stand-in has a limit on a sum's size");
  host_gpu::enqueue(stream, [=, &own = *communicator, is_aborted = communicator->is_aborted,
                             has_offered = false]() mutable {
    if (*is_aborted) return true;
    // The faults are a sum that fails, one that never ends, and below, one that lacks a rank.
    if (host_gpu::has_fault("nccl_error")) own.error = ncclRemoteError;
    if (own.error != ncclSuccess || host_gpu::has_fault("nccl_hang")) return false;
    host_gpu::note_access(from, count * sizeof(float), false);
    host_gpu::note_access(to, count * sizeof(float), true);
    Exchange& all = *own.exchange;
    const long slot = own.sums % 2;
    if (!std::exchange(has_offered, true)) {
      require(!std::exchange(own.is_in_use, true), "two sums of a communicator must be ordered");
      all.sizes[own.rank][slot] = count;
      std::memcpy(all.values[own.rank][slot].data(), from, count * sizeof(float));
      ++all.offered[own.rank];
    }
    if (std::any_of(all.offered.begin(), all.offered.begin() + own.size,
                    [&](long offered) { return offered <= own.sums; }))
      return false;
    std::fill_n(static_cast<float*>(to), count, 0);
    for (int rank = host_gpu::has_fault("nccl_wrong") ? 1 : 0; rank < own.size; ++rank) {
      require(all.sizes[rank][slot] == count, "all ranks must make the same sums in the same order");
      for (std::size_t i = 0; i < count; ++i) static_cast<float*>(to)[i] += all.values[rank][slot][i];
    }
    own.is_in_use = false;
    ++own.sums;
    ++host_gpu::counts().sums;
    return true;
  });
  return ncclSuccess;
}
