#include "reducer/cuda/nccl_reducer.hpp"

#include <cstdlib>

#include "core/text.hpp"

namespace syncyte::cuda {

namespace {

// The GPU is about to be given up, and the driver frees everything when the job ends. ncclCommAbort is not
// called, because with captured graphs alive it may itself hang.
void check_nccl(ncclResult_t result, const char* call) {
  if (result == ncclSuccess) return;
  abandon_gpu();
  fail(
      "{} Check the GPUs and the network between the nodes, then go on with --resume. NCCL_DEBUG=WARN shows "
      "more.",
      describe_failure(result, call));
}

}  // namespace

std::string describe_failure(ncclResult_t result, const char* call) {
  return fmt::format("NCCL failed in {}: {} ({}).", call, ncclGetErrorString(result),
                     printable(ncclGetLastError(nullptr)));
}

ncclUniqueId share_identifier(const GpuPeers& peers) {
  // Sums inside an NVLink switch may round differently from call to call (NVIDIA/nccl issue 1497).
  setenv("NCCL_NVLS_ENABLE", "0", 0);
  ncclUniqueId id{};
  ncclResult_t result = peers.rank == 0 ? ncclGetUniqueId(&id) : ncclSuccess;
  Bytes bytes;
  append_value(bytes, result);
  append_value(bytes, id);
  peers.broadcast(bytes);
  ByteReader reader(bytes);
  result = reader.value<ncclResult_t>();
  if (result != ncclSuccess) fail("{}", describe_failure(result, "ncclGetUniqueId"));
  return reader.value<ncclUniqueId>();
}

NcclReducer::NcclReducer(const GpuPeers& peers) {
  ncclComm_t ranks = nullptr;
  check_nccl(ncclCommInitRank(&ranks, peers.size, share_identifier(peers), peers.rank), "ncclCommInitRank");
  ranks_.reset(ranks);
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
