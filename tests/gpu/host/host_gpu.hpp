#pragma once

#include <cuda_runtime.h>

#include <random>
#include <string_view>
#include <vector>

// What the stand-ins share, and what tests may ask of them. These variables set them up:
//
//   HOST_GPU_COUNT   the GPUs that are visible (2)
//   HOST_GPU_BYTES   the memory of each (4e9)
//   HOST_GPU_SEED    for the order of streams, blocks and threads (0)
//   HOST_GPU_FAULT   wrong_product, nccl_hang or nccl_error
#pragma GCC visibility push(default)
namespace host_gpu {

struct Counts {
  long allocations = 0;
  long synchronizations = 0;
  long launches = 0;  // of kernels and products outside graphs
  long graph_launches = 0;
  long sums = 0;  // that NCCL has done
};
Counts& counts();

// The GPU's memory faults when the host touches it, except within this scope.
class AsDevice {
 public:
  AsDevice();
  ~AsDevice();
  AsDevice(const AsDevice&) = delete;
  AsDevice& operator=(const AsDevice&) = delete;
};

void require(bool holds, std::string_view rule);
double setting(const char* variable, double otherwise);
bool has_fault(std::string_view name);
// 0 to n - 1: forwards, backwards or shuffled, by turns.
std::vector<unsigned> some_order(unsigned n);
std::mt19937& generator();

// The GPU that this process has chosen; it must have.
int device();
void require_on_device(const void* data, std::size_t bytes);

// Work is put off for as long as the rules allow. It returns false if it must wait for another process.
void enqueue(cudaStream_t stream, std::function<bool()> work);
bool is_capturing();
// Finishes all the work there is.
void synchronize();

}  // namespace host_gpu
#pragma GCC visibility pop
