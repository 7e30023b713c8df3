#include "engine/cuda/device/runtime.hpp"

#include "core/error.hpp"
#include "core/text.hpp"

namespace syncyte::cuda {
namespace {

bool gpu_is_abandoned = false;

}  // namespace

void abandon_gpu() {
  gpu_is_abandoned = true;
}
bool is_abandoned() {
  return gpu_is_abandoned;
}

void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  // An error that does not spoil the context would otherwise be reported again, to LibTorch.
  std::ignore = cudaGetLastError();
  if (status == cudaErrorMemoryAllocation)
    fail(
        "The GPU ran out of memory in {}. See whether another process uses it, or give a smaller "
        "--batch-size.",
        call);
  // Other ranks may have left a collective unfinished.
  abandon_gpu();
  fail(
      "CUDA failed in {}: {}. Check the GPU with nvidia-smi. A training run goes on with --resume, and "
      "--device "
      "cpu avoids the GPUs.",
      call, cudaGetErrorString(status));
}

Event::Event(bool is_timed) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, is_timed ? cudaEventDefault : cudaEventDisableTiming),
        "cudaEventCreateWithFlags");
  event_.reset(event);
}

bool Event::is_done() const {
  const cudaError_t status = cudaEventQuery(*this);
  if (status != cudaErrorNotReady) {
    check(status, "cudaEventQuery");
    return true;
  }
  // LibTorch would take this for an error of its next launch.
  std::ignore = cudaGetLastError();
  return false;
}

Stream::Stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  stream_.reset(stream);
}

// A wait is for the event's latest record at the time of the call, so one event serves every time.
void Stream::follow(const Stream& other) const {
  other.record(followed_);
  check(cudaStreamWaitEvent(*this, followed_, 0), "cudaStreamWaitEvent");
}

Graph::Graph(const Stream& stream, const std::function<void()>& enqueue) {
  // Only this thread is held to the rules of capture, and not NCCL's own.
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture");
  cudaGraph_t captured = nullptr;
  try {
    enqueue();
  } catch (...) {
    // A capture that stayed open would make every later call of this thread fail.
    std::ignore = cudaStreamEndCapture(stream, &captured);
    throw;
  }
  check(cudaStreamEndCapture(stream, &captured), "cudaStreamEndCapture");
  const Owned<cudaGraph_t, cudaGraphDestroy> owner(captured);
  cudaGraphExec_t graph = nullptr;
  check(cudaGraphInstantiate(&graph, captured, 0), "cudaGraphInstantiate");
  graph_.reset(graph);
}

DeviceMemory::DeviceMemory(int ranks_on_gpu) {
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  check(cudaMemGetInfo(&free_bytes, &total_bytes), "cudaMemGetInfo");
  // The rest is for NCCL's buffers, the graphs, the libraries' kernels and the rounding of allocations.
  const auto share = static_cast<Index>(free_bytes / ranks_on_gpu);
  budget_ = share - std::min<Index>(share / 8, Index{2} << 30);
}

Index DeviceMemory::bytes_in_use() {
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  check(cudaMemGetInfo(&free_bytes, &total_bytes), "cudaMemGetInfo");
  return static_cast<Index>(total_bytes - free_bytes);
}

const Owned<void*, cudaFree>* DeviceMemory::plan_bytes(Index bytes, const void* contents) {
  if (bytes == 0) return nullptr;
  planned_bytes_ += bytes;
  Entry& entry = entries_.emplace_back(Entry{bytes});
  if (contents != nullptr)
    entry.contents.assign(static_cast<const char*>(contents), static_cast<const char*>(contents) + bytes);
  return &entry.owner;
}

DeviceGrid DeviceMemory::plan_grid(Index rows, Index columns) {
  const int stride = narrow<int>(round_up(columns, 32), "The width of a layer");
  const DeviceGrid grid{plan<float>(rows * stride), stride};
  if (rows * stride > 0)
    entries_.back().padding = {columns * Index{sizeof(float)}, stride * Index{sizeof(float)}};
  return grid;
}

void DeviceMemory::allocate(const Stream& stream) {
  if (spare_bytes() < 0) {
    refuse(
        "The model needs {} on the GPU, which has {} for this rank. Use fewer genes, or a smaller "
        "--batch-size or --blocks-per-step; or give --device cpu.",
        format_bytes(planned_bytes_), format_bytes(budget_));
  }
  for (Entry& entry : entries_) {
    if (entry.owner) continue;
    void* data = nullptr;
    check(cudaMalloc(&data, entry.bytes), "cudaMalloc");
    entry.owner.reset(data);
    if (!entry.contents.empty()) stream.upload<char>(entry.contents, static_cast<char*>(data));
    if (const Range padding = entry.padding; !padding.empty()) {
      check(cudaMemset2DAsync(static_cast<char*>(data) + padding.begin, padding.end, 0, padding.size(),
                              entry.bytes / padding.end, stream),
            "cudaMemset2DAsync");
    }
  }
}

}  // namespace syncyte::cuda
