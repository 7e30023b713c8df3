#pragma once

#include "engine/cuda/kernels/kernels.hpp"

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

// Neighbouring floats, which move to and from memory as one vector.
struct alignas(sizeof(float4)) Four : std::array<float, vector_floats> {
  __device__ static Four all(float value) { return {{value, value, value, value}}; }
  __device__ static Four at(const float* place) {
    const float4 vector = *reinterpret_cast<const float4*>(place);
    return {{vector.x, vector.y, vector.z, vector.w}};
  }
  __device__ void store(float* place) const {
    const float4 vector{(*this)[0], (*this)[1], (*this)[2], (*this)[3]};
    *reinterpret_cast<float4*>(place) = vector;
  }

  // make(0) to make(3)
  template <class Make>
  __device__ static Four of(const Make& make) {
    return {{make(0), make(1), make(2), make(3)}};
  }
};

__device__ inline Four operator+(const Four& a, const Four& b) {
  return Four::of([&](int i) { return a[i] + b[i]; });
}
__device__ inline Four operator-(const Four& a, const Four& b) {
  return Four::of([&](int i) { return a[i] - b[i]; });
}
__device__ inline Four operator*(const Four& a, const Four& b) {
  return Four::of([&](int i) { return a[i] * b[i]; });
}
__device__ inline Four operator*(float a, const Four& b) {
  return Four::all(a) * b;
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

// The same over y, for each x. `scratch` is shared, with room for a value of each thread.
template <class T, class Combine = Add>
__device__ T over_column(T value, T* scratch, Combine combine = {}) {
  scratch[threadIdx.y * blockDim.x + threadIdx.x] = value;
  __syncthreads();
  if (threadIdx.y == 0) {
#pragma unroll 8
    for (unsigned y = 1; y < blockDim.y; ++y) value = combine(value, scratch[y * blockDim.x + threadIdx.x]);
    scratch[threadIdx.x] = value;
  }
  __syncthreads();
  value = scratch[threadIdx.x];
  __syncthreads();
  return value;
}

// For kernels that work down columns: a block takes a strip of a few vectors, and deals its rows to slices.
inline constexpr int strip_vectors = 8;
inline constexpr int strip_width = strip_vectors * vector_floats;
inline constexpr int strip_slices = 32;
inline constexpr int strip_threads = strip_vectors * strip_slices;

// For shared memory.
template <class T, int size>
using Scratch = std::array<T, size>;

}  // namespace syncyte::cuda
