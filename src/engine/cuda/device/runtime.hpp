#pragma once

#include <nvtx3/nvToolsExt.h>

#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "engine/cuda/kernels/kernels.hpp"

// Owners of what the CUDA runtime hands out.
namespace syncyte::cuda {

// After a step has hung, freeing anything would wait for it. From this call on, owners free nothing.
void abandon_gpu();
bool is_abandoned();

template <auto destroy>
struct Release {
  template <class T>
  void operator()(T* handle) const {
    if (!is_abandoned()) destroy(handle);
  }
};

template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release<destroy>>;

class Event {
 public:
  explicit Event(bool is_timed = false);
  operator cudaEvent_t() const { return event_.get(); }
  // True too if it was never recorded.
  bool is_done() const;

 private:
  Owned<cudaEvent_t, cudaEventDestroy> event_;
};

// It does not wait for the default stream, which LibTorch uses.
class Stream {
 public:
  Stream();
  operator cudaStream_t() const { return stream_.get(); }

  void record(const Event& event) const { check(cudaEventRecord(event, *this), "cudaEventRecord"); }
  // What is queued here from now on follows what has been queued on `other` so far.
  void follow(const Stream& other) const;
  void synchronize() const { check(cudaStreamSynchronize(*this), "cudaStreamSynchronize"); }

  template <class T>
  void copy(const T* from, T* to, Index n, cudaMemcpyKind kind) const {
    if (n > 0) check(cudaMemcpyAsync(to, from, n * sizeof(T), kind, *this), "cudaMemcpyAsync");
  }
  template <class T>
  void zero(T* values, Index n) const {
    if (n > 0) check(cudaMemsetAsync(values, 0, n * sizeof(T), *this), "cudaMemsetAsync");
  }
  // For any memory of the host's. They wait for the stream.
  template <class T>
  void upload(std::span<const T> from, T* to) const {
    copy(from.data(), to, std::ssize(from), cudaMemcpyHostToDevice);
    synchronize();
  }
  template <class T>
  void download(const T* from, std::span<T> to) const {
    copy(from, to.data(), std::ssize(to), cudaMemcpyDeviceToHost);
    synchronize();
  }

 private:
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Event followed_;
};

class Graph {
 public:
  // Captures what `enqueue` puts on `stream`, and on streams that follow it and are followed by it in turn.
  Graph(const Stream& stream, const std::function<void()>& enqueue);
  void launch(const Stream& stream) const { check(cudaGraphLaunch(graph_.get(), stream), "cudaGraphLaunch"); }

 private:
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph_;
};

// Page-locked, so that copies to and from it do not hold up the host.
template <class T>
class PinnedArray {
 public:
  explicit PinnedArray(Index size) {
    void* data = nullptr;
    check(cudaMallocHost(&data, size * sizeof(T)), "cudaMallocHost");
    data_.reset(data);
  }
  T* data() const { return static_cast<T*>(data_.get()); }

 private:
  Owned<void*, cudaFreeHost> data_;
};

// An array of a DeviceMemory. It has an address once that is allocated, unless it is empty.
template <class T>
class DeviceArray {
 public:
  DeviceArray() = default;
  explicit DeviceArray(const Owned<void*, cudaFree>* owner) : owner_(owner) {}
  T* data() const { return owner_ == nullptr ? nullptr : static_cast<T*>(owner_->get()); }

 private:
  const Owned<void*, cudaFree>* owner_ = nullptr;
};

struct DeviceGrid {
  DeviceArray<float> array;
  int stride = 0;

  operator Grid() const { return {array.data(), stride}; }
  Grid view() const { return *this; }
};

// All arrays are planned first, so that a model which does not fit is refused with its whole size. Each is an
// allocation of its own, whose bounds a memory checker can then see.
class DeviceMemory {
 public:
  explicit DeviceMemory(int ranks_on_gpu);

  template <class T>
  DeviceArray<T> plan(Index size) {
    return DeviceArray<T>(plan_bytes(size * static_cast<Index>(sizeof(T)), nullptr));
  }
  // With these contents.
  template <class T>
  DeviceArray<T> plan_copy(std::span<const T> values) {
    return DeviceArray<T>(plan_bytes(static_cast<Index>(values.size_bytes()), values.data()));
  }
  // Rows start on the boundaries that tensor cores want, and what follows their last column is zero.
  DeviceGrid plan_grid(Index rows, Index columns);

  Index planned_bytes() const { return planned_bytes_; }
  // What this rank may still plan.
  Index spare_bytes() const { return budget_ - planned_bytes_; }
  // Allocates what was planned since the last call.
  void allocate(const Stream& stream);

  // Of the whole GPU, by any process.
  static Index bytes_in_use();

 private:
  struct Entry {
    Index bytes;
    std::vector<char> contents;
    Owned<void*, cudaFree> owner;
    Range padding;  // the bytes at the end of each row of a grid
  };

  const Owned<void*, cudaFree>* plan_bytes(Index bytes, const void* contents);

  Index budget_;
  Index planned_bytes_ = 0;
  std::deque<Entry> entries_;
};

// Names a scope in a profiler's timeline.
class ProfilerRange {
 public:
  explicit ProfilerRange(const char* name) { nvtxRangePushA(name); }
  ~ProfilerRange() { nvtxRangePop(); }
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
};

}  // namespace syncyte::cuda
