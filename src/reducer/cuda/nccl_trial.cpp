// NCCL fails in many places: without a network interface, on MIG slices, where ranks cannot see each other's
// GPUs. It may do so on one rank, and leave the others waiting. So the trial has a communicator of its own,
// which never blocks and can be aborted.
#include "reducer/cuda/nccl_trial.hpp"

#include <thread>

#include "core/stopwatch.hpp"
#include "core/text.hpp"
#include "reducer/cuda/nccl_reducer.hpp"

namespace syncyte::cuda {
namespace {

class NcclTrial {
 public:
  NcclTrial(const GpuPeers& peers, Index n)
      : peers_(peers), limit_seconds_(std::min(120.0, peers.stall_seconds / 2)), on_host_(n, 1) {
    values_ = memory_.plan_copy<float>(on_host_);
    memory_.allocate(stream_);
  }

  double run(const ncclUniqueId& id) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclComm_t ranks = nullptr;
    const ncclResult_t result = ncclCommInitRankConfig(&ranks, peers_.size, id, peers_.rank, &config);
    ranks_.reset(ranks);
    wait(result, "ncclCommInitRankConfig", nullptr);
    sum(1);
    stream_.download(values_.data(), std::span(on_host_));
    const bool is_right = std::ranges::all_of(on_host_, [&](float value) { return value == peers_.size; });
    stream_.zero(values_.data(), std::ssize(on_host_));
    constexpr int repeats = 10;
    const Stopwatch watch;
    sum(repeats);
    if (!is_right) fail("NCCL's sum over the GPUs came out wrong.");
    return watch.seconds() / repeats;
  }

 private:
  void sum(int repeats) {
    for (int i = 0; i < repeats; ++i) {
      wait(ncclAllReduce(values_.data(), values_.data(), on_host_.size(), ncclFloat32, ncclSum, ranks_.get(),
                         stream_),
           "ncclAllReduce", nullptr);
    }
    stream_.record(summed_);
    wait(ncclSuccess, "a sum", &summed_);
  }

  void wait(ncclResult_t state, const char* call, const Event* event) const {
    while (state == ncclInProgress || (state == ncclSuccess && event != nullptr && !event->is_done())) {
      if (since_start_.seconds() > limit_seconds_)
        fail("NCCL did not finish {} in {}.", call, format_duration(limit_seconds_));
      std::this_thread::yield();
      if (const ncclResult_t asked = ncclCommGetAsyncError(ranks_.get(), &state); asked != ncclSuccess)
        state = asked;
    }
    if (state != ncclSuccess) fail("{}", describe_failure(state, call));
  }

  const GpuPeers& peers_;
  double limit_seconds_;
  Stopwatch since_start_;
  std::vector<float> on_host_;
  Stream stream_;
  Event summed_;
  DeviceMemory memory_{1};
  DeviceArray<float> values_;
  Owned<ncclComm_t, ncclCommAbort> ranks_;  // last, so that its sums are stopped before anything is freed
};

}  // namespace

double try_nccl(const GpuPeers& peers, Index n) {
  std::optional<NcclTrial> trial;
  std::exception_ptr error;
  double seconds = 0;
  try {
    const ncclUniqueId id = share_identifier(peers);
    seconds = trial.emplace(peers, n).run(id);
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  // No rank may abort while another still sums.
  float nothing = 0;
  if (peers.size > 1) peers.sum({&nothing, 1});
  if (error) std::rethrow_exception(error);
  return seconds;
}

}  // namespace syncyte::cuda
