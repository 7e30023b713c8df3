// Batch norm works down the columns of a block, and layer norm along a row. So each has a kernel in each
// direction, and the last that a layer has also takes ReLU and dropout.
#include "engine/cuda/kernels/threads.cuh"

namespace syncyte::cuda {
namespace {

SYNCYTE_PORTABLE bool has_batch_norm(const HiddenJob& job) {
  return job.affine.data != nullptr;
}
SYNCYTE_PORTABLE bool has_layer_norm(const HiddenJob& job) {
  return job.normalized.data != nullptr;
}

__device__ Four whole_linear(const HiddenJob& job, Index row, int unit) {
  const CategoryRows& categories = job.categories;
  Four sum = Four::at(job.linear.row(row) + unit) + Four::at(job.bias + unit);
  for (Index i = 0; i < categories.n_one_hots; ++i) {
    const int code = categories.codes[row * categories.n_codes + categories.one_hots[2 * i]];
    sum = sum + Four::at(categories.weights.row(categories.one_hots[2 * i + 1] + code) + unit);
  }
  return sum;
}

__device__ Four before_layer_norm(const HiddenJob& job, int row, int unit) {
  if (!has_batch_norm(job)) return whole_linear(job, row, unit);
  return Four::at(job.affine.row(0) + unit) * Four::at(job.linear.row(row) + unit) +
         Four::at(job.affine.row(1) + unit);
}

// A NaN is kept, so that it reaches the loss.
__device__ Four rectified(const PassRows& rows, const HiddenJob& job, int row, int unit, Four values) {
  if (!job.rectifies) return values;
  values = Four::of([&](int i) { return values[i] < 0 ? 0 : values[i]; });
  if (!rows.is_training || job.dropout_rate == 0) return values;
  return values * Four{rows.noise(row).dropout_from(rows.cell(row), job.layer, job.dropout_rate, unit)};
}

// An output is above zero only if its row is live, ReLU passed it and dropout kept it.
__device__ Four rectified_gradient(const PassRows& rows, const HiddenJob& job, int row, int unit,
                                   Grid gradient) {
  if (!job.rectifies) return Four::at(gradient.row(row) + unit);
  const float kept_scale = rows.is_training ? 1 / (1 - job.dropout_rate) : 1;
  const Four outputs = Four::at(job.output.row(row) + unit);
  const Four of_outputs = Four::at(gradient.row(row) + unit);
  return Four::of([&](int i) { return outputs[i] > 0 ? kept_scale * of_outputs[i] : 0; });
}

// A thread's part of a kernel that has a block of threads for each block of cells and strip of units.
struct BlockColumn {
  __device__ BlockColumn(const PassRows& rows, int width)
      : block(static_cast<int>(blockIdx.x)),
        unit(static_cast<int>(blockIdx.y) * strip_width + vector_floats * thread_x()),
        cells(static_cast<float>(rows.live_rows(block))),
        begin(block * rows.block_rows + thread_y()),
        end(unit < width ? block * rows.block_rows + rows.live_rows(block) : 0),
        end_of_idle(unit < width ? (block + 1) * rows.block_rows : 0),
        speaks(unit < width && thread_y() == 0) {}

  int block;
  int unit;
  float cells;
  int begin;  // its rows, strip_slices apart
  int end;
  int end_of_idle;
  bool speaks;  // for the column
};

// Each thread reads back only what it wrote.
__device__ void standardize(const PassRows& rows, const HiddenJob& job, const BlockColumn& own) {
  __shared__ Scratch<Four, strip_threads> scratch;
  Four sum{};
  for (int row = own.begin; row < own.end; row += strip_slices) {
    const Four values = whole_linear(job, row, own.unit);
    values.store(job.linear.row(row) + own.unit);
    sum = sum + values;
  }

  Four mean{};
  Four variance{};
  if (rows.is_training) {
    mean = 1 / fmaxf(1, own.cells) * over_column(sum, scratch.data());
    Four squares{};
    for (int row = own.begin; row < own.end; row += strip_slices) {
      const Four offsets = Four::at(job.linear.row(row) + own.unit) - mean;
      squares = squares + offsets * offsets;
    }
    squares = over_column(squares, scratch.data());
    variance = 1 / fmaxf(1, own.cells) * squares;
    // A block and its labelled block count as one.
    const int half = rows.blocks / 2;
    const float weight = rows.has_labelled && rows.block_cells[half + own.block % half] > 0 ? 0.5F : 1;
    float* const statistics = job.block_statistics.row(own.block) + own.unit;
    for (int i = 0; i < vector_floats; ++i) {
      if (!own.speaks || own.unit + i >= job.width) continue;
      statistics[i] = weight * mean[i];
      statistics[job.width + i] = weight * squares[i] / fmaxf(1, own.cells - 1);
    }
  } else {
    mean = Four::of([&](int i) { return own.unit + i < job.width ? job.running[own.unit + i] : 0; });
    variance =
        Four::of([&](int i) { return own.unit + i < job.width ? job.running[job.width + own.unit + i] : 0; });
  }
  const Four inverse_deviations =
      Four::of([&](int i) { return 1 / sqrtf(variance[i] + batch_norm_epsilon); });
  if (own.speaks) inverse_deviations.store(job.inverse_deviations.row(own.block) + own.unit);
  for (int row = own.begin; row < own.end; row += strip_slices) {
    float* const values = job.linear.row(row) + own.unit;
    ((Four::at(values) - mean) * inverse_deviations).store(values);
  }
}

__global__ void __launch_bounds__(strip_threads, 2) columns_kernel(PassRows rows, HiddenJob job) {
  const BlockColumn own(rows, job.width);
  if (has_batch_norm(job)) standardize(rows, job, own);
  for (int row = own.begin; !has_layer_norm(job) && row < own.end_of_idle; row += strip_slices) {
    (row < own.end ? rectified(rows, job, row, own.unit, before_layer_norm(job, row, own.unit)) : Four{})
        .store(job.output.row(row) + own.unit);
  }
}

__global__ void __launch_bounds__(strip_threads, 2)
    columns_backward_kernel(PassRows rows, HiddenJob job, Grid gradient, Grid affine_gradients) {
  __shared__ Scratch<Four, strip_threads> scratch;
  const BlockColumn own(rows, job.width);
  for (int row = own.begin; job.rectifies && !has_layer_norm(job) && row < own.end_of_idle;
       row += strip_slices)
    rectified_gradient(rows, job, row, own.unit, gradient).store(gradient.row(row) + own.unit);
  if (!has_batch_norm(job)) return;

  Four of_scales{};
  Four of_shifts{};
  for (int row = own.begin; row < own.end; row += strip_slices) {
    const Four g = Four::at(gradient.row(row) + own.unit);
    of_scales = of_scales + g * Four::at(job.linear.row(row) + own.unit);
    of_shifts = of_shifts + g;
  }
  of_scales = over_column(of_scales, scratch.data());
  of_shifts = over_column(of_shifts, scratch.data());
  if (own.speaks) {
    of_scales.store(affine_gradients.row(own.block) + own.unit);
    of_shifts.store(affine_gradients.row(own.block) + job.affine.stride + own.unit);
  }
  // In training the mean and variance depend on the cells too; running statistics do not.
  const float feedback = rows.is_training ? 1 / fmaxf(1, own.cells) : 0;
  for (int row = own.begin; row < own.end; row += strip_slices) {
    float* const g = gradient.row(row) + own.unit;
    (Four::at(job.affine.row(0) + own.unit) * Four::at(job.inverse_deviations.row(own.block) + own.unit) *
     (Four::at(g) - feedback * (of_shifts + Four::at(job.linear.row(row) + own.unit) * of_scales)))
        .store(g);
  }
}

// In a kernel that has a warp for each row: visits the start of each of the lane's vectors.
template <class Visit>
__device__ void along_row(const HiddenJob& job, const Visit& visit) {
  for (int unit = vector_floats * thread_x(); unit < job.width; unit += vector_floats * warp_lanes)
    visit(unit);
}

// With zeros past the last unit.
__device__ Four trimmed(const HiddenJob& job, int unit, const Four& values) {
  return Four::of([&](int i) { return unit + i < job.width ? values[i] : 0; });
}

__device__ float mean_of_row(const HiddenJob& job, const Four& sums) {
  return over_warp(sums[0] + sums[1] + (sums[2] + sums[3])) / static_cast<float>(job.width);
}

// Each lane reads back only what it wrote.
__global__ void __launch_bounds__(warp_lanes* rows_per_block, 4) rows_kernel(PassRows rows, HiddenJob job) {
  const int row = row_of_warp();
  if (row >= rows.size()) return;
  if (!rows.is_live(row)) return along_row(job, [&](int unit) { Four{}.store(job.output.row(row) + unit); });
  float* const values = job.normalized.row(row);
  Four sums{};
  along_row(job, [&](int unit) {
    const Four inputs = before_layer_norm(job, row, unit);
    inputs.store(values + unit);
    sums = sums + inputs;
  });
  const Four mean = Four::all(mean_of_row(job, sums));
  const auto offsets = [&](int unit) { return trimmed(job, unit, Four::at(values + unit) - mean); };
  Four squares{};
  along_row(job, [&](int unit) { squares = squares + offsets(unit) * offsets(unit); });
  const float inverse_deviation = 1 / sqrtf(mean_of_row(job, squares) + layer_norm_epsilon);
  along_row(job, [&](int unit) {
    const Four normalized = inverse_deviation * offsets(unit);
    normalized.store(values + unit);
    rectified(rows, job, row, unit, normalized).store(job.output.row(row) + unit);
  });
  if (thread_x() == 0) job.row_inverse_deviations[row] = inverse_deviation;
}

__global__ void rows_backward_kernel(PassRows rows, HiddenJob job, Grid gradient) {
  const int row = row_of_warp();
  if (row >= rows.size()) return;
  float* const g = gradient.row(row);
  if (!rows.is_live(row)) return along_row(job, [&](int unit) { Four{}.store(g + unit); });
  const float* const y = job.normalized.row(row);
  Four sums{};
  Four dots{};
  along_row(job, [&](int unit) {
    const Four own = rectified_gradient(rows, job, row, unit, gradient);
    own.store(g + unit);
    sums = sums + own;
    dots = dots + own * Four::at(y + unit);
  });
  const Four mean = Four::all(mean_of_row(job, sums));
  const float dot = mean_of_row(job, dots);
  along_row(job, [&](int unit) {
    (job.row_inverse_deviations[row] *
     trimmed(job, unit, Four::at(g + unit) - mean - dot * Four::at(y + unit)))
        .store(g + unit);
  });
}

dim3 column_grid(const PassRows& rows, const HiddenJob& job) {
  const bool is_needed = has_batch_norm(job) || !has_layer_norm(job);
  return {is_needed ? static_cast<unsigned>(rows.blocks) : 0, blocks_for(job.width, strip_width)};
}

}  // namespace

void activate(cudaStream_t stream, const PassRows& rows, const HiddenJob& job) {
  launch(stream, column_grid(rows, job), dim3(strip_vectors, strip_slices), columns_kernel, rows, job);
  if (has_layer_norm(job)) launch_warps(stream, rows.size(), rows_kernel, rows, job);
}

void activate_backward(cudaStream_t stream, const PassRows& rows, const HiddenJob& job, Grid gradient,
                       Grid affine_gradients) {
  if (has_layer_norm(job)) launch_warps(stream, rows.size(), rows_backward_kernel, rows, job, gradient);
  launch(stream, column_grid(rows, job), dim3(strip_vectors, strip_slices), columns_backward_kernel, rows,
         job, gradient, affine_gradients);
}

}  // namespace syncyte::cuda
