#include <cublas_v2.h>

#include "host_gpu.hpp"

using host_gpu::require;

struct HostBlas {
  cudaStream_t stream = nullptr;
  bool has_workspace = false;
};

namespace {

// To nearest, keeping the bits of the mantissa that the compute type does.
float as_factor(float value, cublasComputeType_t type) {
  if (type == CUBLAS_COMPUTE_32F || std::isnan(value)) return value;
  const std::uint32_t dropped = type == CUBLAS_COMPUTE_32F_FAST_TF32 ? 0x1FFFU : 0xFFFFU;
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + dropped / 2 + 1) & ~dropped);
}

// A column-major matrix that is `rows` by `columns` after `operation`.
struct Factor {
  Factor(const void* start, int leading, cublasOperation_t operation, int n_rows, int n_columns)
      : data(static_cast<const float*>(start)),
        rows(n_rows),
        columns(n_columns),
        row_step(operation == CUBLAS_OP_N ? 1 : leading),
        column_step(operation == CUBLAS_OP_N ? leading : 1) {
    require(leading >= std::max(1, operation == CUBLAS_OP_N ? n_rows : n_columns),
            "a leading dimension is at least the stored rows");
    host_gpu::require_on_device(data,
                                sizeof(float) * ((rows - 1) * row_step + (columns - 1) * column_step + 1));
  }

  // Along the side that is contiguous.
  std::size_t lines() const { return row_step == 1 ? columns : rows; }
  std::size_t line_length() const { return row_step == 1 ? rows : columns; }
  std::size_t line_step() const { return row_step == 1 ? column_step : row_step; }

  // As cuBLAS wants for its fastest kernels.
  bool is_aligned() const {
    return reinterpret_cast<std::uintptr_t>(data) % 16 == 0 && line_length() % 4 == 0 && line_step() % 4 == 0;
  }

  void note(bool is_write) const {
    for (std::size_t i = 0; i < lines(); ++i)
      host_gpu::note_access(data + i * line_step(), line_length() * sizeof(float), is_write);
    host_gpu::counts().product_bytes += static_cast<long>(rows * columns * sizeof(float));
  }

  std::vector<float> packed(cublasComputeType_t type) const {
    std::vector<float> values(rows * columns);
    for (std::size_t j = 0; j < columns; ++j) {
      for (std::size_t i = 0; i < rows; ++i)
        values[j * rows + i] = as_factor(data[i * row_step + j * column_step], type);
    }
    return values;
  }

  const float* data;
  std::size_t rows, columns, row_step, column_step;
};

// The faults are in the weights' gradients alone, where no loss shows them: half a percent, or a few bits in
// every other step. The last is in the other products.
float planted_error(bool is_of_gradient) {
  if (!is_of_gradient) return host_gpu::has_fault("wrong_forward") ? 1.1F : 1;
  if (host_gpu::has_fault("wrong_product")) return 1.005F;
  const long step = host_gpu::graphs_launched() - host_gpu::graphs_in_flight();
  return host_gpu::has_fault("unsteady_product") && step % 2 == 1 ? 1.00001F : 1;
}

void add_product(const float* a, const float* b, float* sums, std::size_t m, std::size_t k) {
  for (std::size_t l = 0; l < k; ++l) {
#pragma omp simd
    for (std::size_t i = 0; i < m; ++i) sums[i] += a[l * m + i] * b[l];
  }
}

}  // namespace

const char* cublasGetStatusString(cublasStatus_t /*status*/) {
  return "CUBLAS_STATUS_NOT_INITIALIZED";
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  host_gpu::device();
  require(!host_gpu::is_capturing(), "cublasCreate allocates, which a capture forbids");
  // The fault is a library that does not start.
  if (host_gpu::has_fault("no_blas")) return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = new HostBlas;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  host_gpu::synchronize();
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  *handle = {stream};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, std::size_t bytes) {
  host_gpu::require_on_device(workspace, bytes);
  require(reinterpret_cast<std::uintptr_t>(workspace) % 256 == 0, "a workspace is aligned to 256 bytes");
  handle->has_workspace = true;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m,
                            int n, int k, const void* alpha, const void* a, cudaDataType /*a_type*/, int lda,
                            const void* b, cudaDataType /*b_type*/, int ldb, const void* beta, void* c,
                            cudaDataType /*c_type*/, int ldc, cublasComputeType_t compute_type,
                            cublasGemmAlgo_t /*algorithm*/) {
  require(m > 0 && n > 0 && k > 0, "a product is not empty");
  require(handle->has_workspace || !host_gpu::is_capturing(),
          "without a workspace, cuBLAS allocates inside the graph");
  const Factor left(a, lda, transa, m, k);
  const Factor right(b, ldb, transb, k, n);
  const Factor out(c, ldc, CUBLAS_OP_N, m, n);
  if (!host_gpu::is_capturing()) ++host_gpu::counts().launches;
  if (!left.is_aligned() || !right.is_aligned() || !out.is_aligned()) ++host_gpu::counts().unaligned_products;
  host_gpu::enqueue(handle->stream,
                    [=, scale = *static_cast<const float*>(alpha), kept = *static_cast<const float*>(beta)] {
                      const float factor = scale * planted_error(transb == CUBLAS_OP_T);
                      left.note(false);
                      right.note(false);
                      out.note(true);
                      const std::vector<float> lefts = left.packed(compute_type);
                      const std::vector<float> rights = right.packed(compute_type);
                      for (std::size_t j = 0; j < out.columns; ++j) {
                        std::vector<float> sums(m);
                        add_product(lefts.data(), &rights[j * k], sums.data(), m, k);
                        // With a beta of 0, the output need not hold numbers.
                        float* const column = static_cast<float*>(c) + j * ldc;
                        for (int i = 0; i < m; ++i)
                          column[i] = factor * sums[i] + (kept == 0 ? 0 : kept * column[i]);
                      }
                      return true;
                    });
  return CUBLAS_STATUS_SUCCESS;
}
