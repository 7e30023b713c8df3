#include "nccl_reducer.hpp"

#include "syncyte/core/text.hpp"

namespace syncyte::cuda {

NcclReducer::NcclReducer(const GpuPeers& peers) {
  ncclUniqueId id{};
  if (peers.rank == 0) check_nccl(ncclGetUniqueId(&id), "ncclGetUniqueId");
  Bytes bytes;
  append_value(bytes, id);
  peers.broadcast(bytes);
  ncclComm_t ranks = nullptr;
  check_nccl(ncclCommInitRank(&ranks, peers.size, ByteReader(bytes).value<ncclUniqueId>(), peers.rank),
             "ncclCommInitRank");
  ranks_.reset(ranks);
}

// The job is about to be ended, and the driver then frees everything. ncclCommAbort is not called, because
// with captured graphs alive it may itself hang.
void NcclReducer::check_nccl(ncclResult_t result, const char* call) const {
  if (result == ncclSuccess) return;
  abandon_gpu();
  fail(
      "NCCL failed in {}: {} ({}). Check the GPUs and the network between the nodes, then go on with "
      "--resume. NCCL_DEBUG=WARN shows more.",
      call, ncclGetErrorString(result), printable(ncclGetLastError(ranks_.get())));
}

void NcclReducer::sum(float* values, Index n, const Stream& stream) const {
  check_nccl(ncclAllReduce(values, values, n, ncclFloat32, ncclSum, ranks_.get(), stream), "ncclAllReduce");
}

void NcclReducer::check_health() const {
  ncclResult_t state = ncclSuccess;
  check_nccl(ncclCommGetAsyncError(ranks_.get(), &state), "ncclCommGetAsyncError");
  check_nccl(state, "a sum of the gradients");
}

std::string NcclReducer::version() {
  int code = 0;
  ncclGetVersion(&code);
  return fmt::format("{}.{}.{}", code / 10'000, code / 100 % 100, code % 100);
}

}  // namespace syncyte::cuda
