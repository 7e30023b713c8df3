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
// Enough for the set-up and the self-check to pass.
constexpr long sums_before_a_fault = 5;

// In a file that all ranks map. Sums alternate between two slots, so a rank may be one ahead of another.
struct Exchange {
  std::atomic<int> joined;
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
  long sums = 0;
  bool is_in_use = false;
  ncclResult_t error = ncclSuccess;
  std::shared_ptr<int> in_work = std::make_shared<int>();  // a copy is in each queued or captured sum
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
  std::snprintf(id->internal, sizeof(id->internal), "/tmp/host-nccl-%d-%u", getpid(), std::random_device()());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int size, ncclUniqueId id, int rank) {
  require(rank >= 0 && rank < size && size <= max_ranks && id.internal[0] == '/',
          "every rank needs the first one's identifier");
  const int file = open(id.internal, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  require(ftruncate(file, sizeof(Exchange)) == 0, "the stand-in needs a file in /tmp");
  auto* const exchange =
      static_cast<Exchange*>(mmap(nullptr, sizeof(Exchange), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  close(file);
  exchange->devices[rank] = host_gpu::device();
  for (++exchange->joined; exchange->joined < size;) sched_yield();
  unlink(id.internal);
  if (std::count(exchange->devices.begin(), exchange->devices.begin() + size, host_gpu::device()) > 1)
    return ncclInvalidUsage;
  *communicator = new HostCommunicator{rank, size, exchange};
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  require(communicator->in_work.use_count() == 1,
          "a communicator must outlast its sums and the graphs that captured them");
  munmap(communicator->exchange, sizeof(Exchange));
  delete communicator;
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* error) {
  *error = communicator->error;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, std::size_t count, ncclDataType_t /*type*/,
                           ncclRedOp_t /*operation*/, ncclComm_t communicator, cudaStream_t stream) {
  for (const void* array : {from, static_cast<const void*>(to)})
    host_gpu::require_on_device(array, count * sizeof(float));
  require(count <= max_floats, "the stand-in has a limit on a sum's size");
  host_gpu::enqueue(
      stream, [=, &own = *communicator, keeps = communicator->in_work, has_offered = false]() mutable {
        if (own.sums >= sums_before_a_fault && host_gpu::has_fault("nccl_error")) own.error = ncclRemoteError;
        if (own.error != ncclSuccess || (own.sums >= sums_before_a_fault && host_gpu::has_fault("nccl_hang")))
          return false;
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
        for (int rank = 0; rank < own.size; ++rank) {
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
