#pragma once

#include <cublas_v2.h>

#include "engine/cuda/device/runtime.hpp"
#include "engine/gpu_options.hpp"

namespace syncyte::cuda {

// A factor of a product, which may be taken transposed.
struct Operand {
  Grid grid;
  bool is_transposed = false;
};

// A stream with a cuBLAS handle and workspace of its own, so that products in two lanes can run at once.
class Lane {
 public:
  Lane(DeviceMemory& memory, Precision precision);
  // Once the memory is allocated.
  void start() const;

  const Stream& stream() const { return stream_; }

  // out[m, n] = a[m, k] b[k, n]
  void multiply(Operand a, Operand b, Grid out, int m, int n, int k) const;

 private:
  Stream stream_;
  DeviceArray<char> workspace_;
  Owned<cublasHandle_t, cublasDestroy> blas_;
  cublasComputeType_t compute_type_ = CUBLAS_COMPUTE_32F;
};

// The main lane takes the chain of passes forwards and backwards. The weights' gradients, which nothing waits
// for until the update, go in the side lane.
struct Lanes {
  Lanes(DeviceMemory& memory, Precision precision) : main(memory, precision), side(memory, precision) {}

  void branch() const { side.stream().follow(main.stream()); }
  void join() const { main.stream().follow(side.stream()); }

  Lane main;
  Lane side;
};

}  // namespace syncyte::cuda
