#pragma once

#include "kernels.hpp"

// Launching kernels, and sums over their threads.
namespace syncyte::cuda {

inline constexpr int warp_lanes = 32;
inline constexpr unsigned all_lanes = 0xFFFFFFFFU;
// For kernels that give a warp to each row.
inline constexpr int rows_per_block = 4;

// An empty grid is not an error here.
template <class... Parameters, class... Arguments>
void launch(cudaStream_t stream, dim3 grid, dim3 block, void (*kernel)(Parameters...),
            const Arguments&... arguments) {
  if (grid.x == 0 || grid.y == 0) return;
  cudaLaunchConfig_t config{};
  config.gridDim = grid;
  config.blockDim = block;
  config.stream = stream;
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "a kernel's launch");
}

inline unsigned blocks_for(Index n, Index per_block) {
  return static_cast<unsigned>(divide_up(n, per_block));
}

template <class... Parameters, class... Arguments>
void launch_warps(cudaStream_t stream, int rows, void (*kernel)(Parameters...),
                  const Arguments&... arguments) {
  launch(stream, blocks_for(rows, rows_per_block), dim3(warp_lanes, rows_per_block), kernel, arguments...);
}

// In a kernel from launch_warps. The row may be past the last.
__device__ inline int row_of_warp() {
  return static_cast<int>(blockIdx.x * rows_per_block + threadIdx.y);
}
__device__ inline int thread_x() {
  return static_cast<int>(threadIdx.x);
}
__device__ inline int thread_y() {
  return static_cast<int>(threadIdx.y);
}

struct Add {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Largest {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Every lane calls it, and gets the same result.
template <class T, class Combine = Add>
__device__ T over_warp(T value, Combine combine = {}) {
  for (int distance = warp_lanes / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(all_lanes, value, distance));
  return value;
}

// The same for a block of whole warps along x. `scratch` is shared, with room for a value of each warp.
template <class T, class Combine = Add>
__device__ T over_block(T value, T* scratch, Combine combine = {}) {
  value = over_warp(value, combine);
  if (thread_x() % warp_lanes == 0) scratch[thread_x() / warp_lanes] = value;
  __syncthreads();
  value = scratch[0];
  for (unsigned warp = 1; warp < blockDim.x / warp_lanes; ++warp) value = combine(value, scratch[warp]);
  __syncthreads();
  return value;
}

// The sum over y, for each x. `scratch` is shared, with room for a value of each thread.
__device__ inline float over_column(float value, float* scratch) {
  scratch[threadIdx.y * blockDim.x + threadIdx.x] = value;
  __syncthreads();
  value = 0;
  for (unsigned y = 0; y < blockDim.y; ++y) value += scratch[y * blockDim.x + threadIdx.x];
  __syncthreads();
  return value;
}

// For shared memory.
template <class T, int size>
using Scratch = std::array<T, size>;

}  // namespace syncyte::cuda
