#include "engine/cuda/device/lane.hpp"

#include "core/error.hpp"

namespace syncyte::cuda {
namespace {

// What cuBLAS recommends from Hopper on. Without a workspace it would allocate one inside the captured graph.
constexpr Index workspace_bytes = 32 << 20;

void check_blas(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail("cuBLAS failed in {}: {}. Check the GPU and its free memory with nvidia-smi.", call,
       cublasGetStatusString(status));
}

}  // namespace

Lane::Lane(DeviceMemory& memory, Precision precision) : workspace_(memory.plan<char>(workspace_bytes)) {
  cublasHandle_t handle = nullptr;
  check_blas(cublasCreate(&handle), "cublasCreate");
  blas_.reset(handle);
  // The arrays stay fp32, and cuBLAS rounds the factors as it loads them.
  if (precision == Precision::tf32) compute_type_ = CUBLAS_COMPUTE_32F_FAST_TF32;
  if (precision == Precision::bf16) compute_type_ = CUBLAS_COMPUTE_32F_FAST_16BF;
}

// In this order, because setting the stream resets the workspace.
void Lane::start() const {
  check_blas(cublasSetStream(blas_.get(), stream_), "cublasSetStream");
  check_blas(cublasSetWorkspace(blas_.get(), workspace_.data(), workspace_bytes), "cublasSetWorkspace");
}

// cuBLAS is column-major, and so sees each array transposed: it is asked for out' = b' a'.
void Lane::multiply(Operand a, Operand b, Grid out, int m, int n, int k) const {
  const auto operation = [](Operand operand) { return operand.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const float alpha = 1;
  const float beta = 0;
  check_blas(cublasGemmEx(blas_.get(), operation(b), operation(a), n, m, k, &alpha, b.grid.data, CUDA_R_32F,
                          b.grid.stride, a.grid.data, CUDA_R_32F, a.grid.stride, &beta, out.data, CUDA_R_32F,
                          out.stride, compute_type_, CUBLAS_GEMM_DEFAULT),
             "cublasGemmEx");
}

}  // namespace syncyte::cuda
