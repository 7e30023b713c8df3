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
//   HOST_GPU_TORCH   1 if LibTorch is to seem to have CUDA (0)
//   HOST_GPU_FAULT   one to plant; each is described where has_fault asks for it
//   HOST_GPU_AFTER   the graphs that are launched before it begins (0)
//   HOST_GPU_FAULTY  the GPU that has it (all)
#pragma GCC visibility push(default)
namespace host_gpu {

struct Counts {
  long allocations = 0;
  long synchronizations = 0;
  long launches = 0;  // of kernels and products outside graphs
  long graph_launches = 0;
  long sums = 0;  // that NCCL has done
  long communicators = 0;
  long graph_nodes = 0;    // of the last graph that was launched
  long longest_chain = 0;  // of those
  long unaligned_products = 0;
  long bytes_sent = 0;  // to the GPU
  // Of the GPU's memory: what kernels move 16 bytes at a time, what else they move, and the products' arrays.
  long vector_bytes = 0;
  long other_bytes = 0;
  long product_bytes = 0;
};
Counts& counts();
// Since the start, whatever becomes of the counts.
long graphs_launched();
// Graphs that have been launched and have not yet run.
int graphs_in_flight();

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

// For the check of races. The GPU's memory is an arena, in which no two allocations share a page.
inline constexpr std::size_t address_space = std::size_t{1} << 36U;
inline constexpr std::size_t page_bytes = 4096;
extern char* const arena_start;
std::span<char> shared_memory() noexcept;

struct Actor {
  std::uint32_t work = 0;  // 0 for nobody
  std::uint32_t block = 0;
  std::uint16_t thread = 0;
  std::uint16_t barriers = 0;  // that its warp has passed, its own and the block's
};

struct Moment {
  Actor actor;
  std::uint16_t block_barriers = 0;  // every warp's count, just after the block's last barrier
  bool is_in_kernel = false;
};
inline Moment moment;

// Whether the work in hand is ordered after that, by streams, events or the host's waits.
bool follows_work(std::uint32_t work);
// For work other than kernels.
void note_access(const void* place, std::size_t bytes, bool is_write);
void mark_allocated(const void* data, std::size_t bytes, bool is_allocated);

}  // namespace host_gpu
#pragma GCC visibility pop
