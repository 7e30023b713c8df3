// A block's threads, as fibres. Each warp runs as far as it can before the next starts, and each lane as far
// as it can within that, in varying orders.
#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <deque>

#include "host_gpu.hpp"

dim3 threadIdx, blockIdx, blockDim, gridDim;

// The linker's names for the ends of the section that holds every kernel's shared memory.
extern "C" char __start_host_gpu_shared[], __stop_host_gpu_shared[];  // NOLINT

namespace host_gpu {
namespace {

namespace context = boost::context;
constexpr unsigned lanes = 32;

enum class State : std::uint8_t { running, at_warp, at_block, ended };

struct GpuThread {
  context::fiber fibre;
  context::fiber scheduler;
  State state = State::ended;
  int line = 0;
  std::uint64_t offered = 0;
  std::uint16_t barriers = 0;
};

// The fibres are never unwound: one is always waiting for its next kernel.
std::deque<GpuThread>& gpu_threads() {
  static auto* const threads = new std::deque<GpuThread>;
  return *threads;
}

const std::function<void()>* kernel_in_hand = nullptr;
GpuThread* thread_in_hand = nullptr;
bool loses_barriers = false;
std::array<std::uint64_t, lanes> exchanged;

void pause(State state, int line) {
  GpuThread& own = *thread_in_hand;
  own.state = state;
  own.line = line;
  own.scheduler = std::move(own.scheduler).resume();
}

void start_thread() {
  GpuThread& own = gpu_threads().emplace_back();
  own.fibre = context::fiber(std::allocator_arg, context::fixedsize_stack(1 << 16),
                             [&own](context::fiber&& scheduler) -> context::fiber {
                               own.scheduler = std::move(scheduler);
                               while (true) {
                                 (*kernel_in_hand)();
                                 pause(State::ended, 0);
                               }
                             });
}

// Until each lane has ended or is at a barrier of the block.
void run_warp(std::span<GpuThread* const> warp, unsigned first, std::span<const unsigned> order) {
  while (true) {
    for (const unsigned lane : order) {
      thread_in_hand = warp[lane];
      if (thread_in_hand->state != State::running) continue;
      threadIdx = {(first + lane) % blockDim.x, (first + lane) / blockDim.x};
      moment.actor.thread = first + lane;
      moment.actor.barriers = thread_in_hand->barriers;
      thread_in_hand->fibre = std::move(thread_in_hand->fibre).resume();
    }
    if (std::ranges::count(warp, State::at_warp, &GpuThread::state) == 0) return;
    for (unsigned lane = 0; lane < lanes; ++lane) {
      require(warp[lane]->state == State::at_warp && warp[lane]->line == warp[0]->line,
              "every lane in the mask must reach the same shuffle");
      exchanged[lane] = warp[lane]->offered;
    }
    for (GpuThread* const thread : warp) thread->state = State::running;
  }
}

void run_block(std::span<GpuThread* const> threads, std::span<const unsigned> warp_order,
               std::span<const unsigned> lane_order) {
  std::ranges::fill(shared_memory(), -1);
  moment.block_barriers = 0;
  for (int waiting = 1; waiting > 0;) {
    for (GpuThread* const thread : threads) {
      thread->state = State::running;
      thread->barriers = moment.block_barriers;
    }
    for (const unsigned warp : warp_order)
      run_warp(threads.subspan(std::size_t{warp} * lanes, lanes), warp * lanes, lane_order);
    waiting = static_cast<int>(std::ranges::count(threads, State::at_block, &GpuThread::state));
    for (const GpuThread* const thread : threads) {
      require(waiting == 0 || (thread->state == State::at_block && thread->line == threads[0]->line),
              "every thread of a block must reach the same barrier");
      moment.block_barriers = std::max<int>(moment.block_barriers, thread->barriers + 1);
    }
  }
}

}  // namespace

void launch(const cudaLaunchConfig_t& config, std::function<void()> thread) {
  const unsigned n_threads = config.blockDim.x * config.blockDim.y;
  require(n_threads > 0 && n_threads <= 1024 && n_threads % lanes == 0, "a block is up to 32 whole warps");
  require(config.gridDim.x > 0 && config.gridDim.x < 1U << 31U && config.gridDim.y > 0 &&
              config.gridDim.y < 1U << 16U,
          "a grid has limits, and is not empty");
  if (!is_capturing()) ++counts().launches;
  // The faults are blocks that take the same work, and kernels with no __syncthreads.
  const unsigned copies = has_fault("doubled_blocks") ? 2 : 1;
  loses_barriers = has_fault("lost_barriers");
  enqueue(config.stream, [config, n_threads, copies, kernel = std::move(thread)] {
    while (gpu_threads().size() < n_threads) start_thread();
    std::vector<GpuThread*> threads(n_threads);
    for (unsigned i = 0; i < n_threads; ++i) threads[i] = &gpu_threads()[i];
    kernel_in_hand = &kernel;
    gridDim = config.gridDim;
    blockDim = config.blockDim;
    const std::vector<unsigned> warp_order = some_order(n_threads / lanes);
    const std::vector<unsigned> lane_order = some_order(lanes);
    moment.is_in_kernel = true;
    for (const unsigned block : some_order(copies * gridDim.x * gridDim.y)) {
      blockIdx = {block % gridDim.x, block / gridDim.x % gridDim.y};
      moment.actor.block = block;
      run_block(threads, warp_order, lane_order);
    }
    moment.is_in_kernel = false;
    return true;
  });
}

void meet_block(int line) {
  if (!loses_barriers) pause(State::at_block, line);
}

void order_warp(int line) {
  ++thread_in_hand->barriers;
  pause(State::at_warp, line);
}

std::span<char> shared_memory() noexcept {
  return {+__start_host_gpu_shared, +__stop_host_gpu_shared};
}

const std::uint64_t* meet_warp(unsigned mask, std::uint64_t value, int line) {
  require(mask == 0xFFFFFFFFU, "the stand-in has only whole warps");
  thread_in_hand->offered = value;
  pause(State::at_warp, line);
  return exchanged.data();
}

int lane() {
  return static_cast<int>((threadIdx.y * blockDim.x + threadIdx.x) % lanes);
}

}  // namespace host_gpu
