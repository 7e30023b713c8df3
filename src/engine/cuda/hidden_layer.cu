// Batch norm works down the columns of a block, and the rest of a layer along a row, so each direction takes
// a kernel for the one and a kernel for the other.
#include "threads.cuh"

namespace syncyte::cuda {
namespace {

constexpr int column_slices = 16;
using ColumnScratch = Scratch<float, warp_lanes * column_slices>;

__device__ float with_categories(const HiddenJob& job, Index row, int unit) {
  const CategoryRows& categories = job.categories;
  float sum = job.linear.row(row)[unit];
  for (Index i = 0; i < categories.n_one_hots; ++i) {
    const int code = categories.codes[row * categories.n_codes + categories.one_hots[2 * i]];
    sum += categories.weights.row(categories.one_hots[2 * i + 1] + code)[unit];
  }
  return sum;
}

// A thread's part of a kernel that has a block of threads for each block of cells and run of units.
struct BlockColumn {
  __device__ BlockColumn(const PassRows& rows, int width)
      : block(static_cast<int>(blockIdx.x)),
        unit(static_cast<int>(blockIdx.y) * warp_lanes + thread_x()),
        cells(static_cast<float>(rows.live_rows(block))),
        begin(block * rows.block_rows + thread_y()),
        end(unit < width ? block * rows.block_rows + rows.live_rows(block) : 0),
        speaks(unit < width && thread_y() == 0) {}

  int block;
  int unit;
  float cells;
  int begin;  // its rows, column_slices apart
  int end;
  bool speaks;  // for the column
};

__global__ void __launch_bounds__(warp_lanes* column_slices)
    standardize_kernel(PassRows rows, HiddenJob job) {
  __shared__ ColumnScratch scratch;
  const BlockColumn own(rows, job.width);
  float sum = 0;
  for (int row = own.begin; row < own.end; row += column_slices)
    sum += job.linear.row(row)[own.unit] = with_categories(job, row, own.unit);

  float mean = 0;
  float variance = 0;
  if (rows.is_training) {
    mean = over_column(sum, scratch.data()) / fmaxf(1, own.cells);
    float squares = 0;
    for (int row = own.begin; row < own.end; row += column_slices) {
      const float offset = job.linear.row(row)[own.unit] - mean;
      squares += offset * offset;
    }
    squares = over_column(squares, scratch.data());
    variance = squares / fmaxf(1, own.cells);
    if (own.speaks) {
      // A block and its labelled block count as one.
      const int half = rows.blocks / 2;
      const float weight = rows.has_labelled && rows.block_cells[half + own.block % half] > 0 ? 0.5F : 1;
      job.block_statistics.row(own.block)[own.unit] = weight * mean;
      job.block_statistics.row(own.block)[job.width + own.unit] = weight * squares / fmaxf(1, own.cells - 1);
    }
  } else if (own.unit < job.width) {
    mean = job.running[own.unit];
    variance = job.running[job.width + own.unit];
  }
  const float inverse_deviation = 1 / sqrtf(variance + batch_norm_epsilon);
  if (own.speaks) job.inverse_deviations.row(own.block)[own.unit] = inverse_deviation;
  for (int row = own.begin; row < own.end; row += column_slices) {
    float& value = job.linear.row(row)[own.unit];
    value = (value - mean) * inverse_deviation;
  }
}

__device__ float before_layer_norm(const HiddenJob& job, int row, int unit) {
  if (job.affine.data == nullptr) return with_categories(job, row, unit);
  return job.affine.row(0)[unit] * job.linear.row(row)[unit] + job.affine.row(1)[unit];
}

// Each lane reads back only what it wrote.
__device__ void normalize_row(const HiddenJob& job, int row) {
  float* const values = job.normalized.row(row);
  const auto width = static_cast<float>(job.width);
  float sum = 0;
  for (int unit = thread_x(); unit < job.width; unit += warp_lanes)
    sum += values[unit] = before_layer_norm(job, row, unit);
  const float mean = over_warp(sum) / width;
  float squares = 0;
  for (int unit = thread_x(); unit < job.width; unit += warp_lanes)
    squares += (values[unit] - mean) * (values[unit] - mean);
  const float inverse_deviation = 1 / sqrtf(over_warp(squares) / width + layer_norm_epsilon);
  for (int unit = thread_x(); unit < job.width; unit += warp_lanes)
    values[unit] = (values[unit] - mean) * inverse_deviation;
  if (thread_x() == 0) job.row_inverse_deviations[row] = inverse_deviation;
}

__global__ void activate_kernel(PassRows rows, HiddenJob job) {
  const int row = row_of_warp();
  if (row >= rows.size()) return;
  const bool is_live = rows.is_live(row);
  const bool has_layer_norm = job.normalized.data != nullptr;
  if (is_live && has_layer_norm) normalize_row(job, row);
  for (int unit = thread_x(); unit < job.width; unit += warp_lanes) {
    float value = 0;
    if (is_live) {
      value = has_layer_norm ? job.normalized.row(row)[unit] : before_layer_norm(job, row, unit);
      if (value < 0) value = 0;  // a NaN is kept, so that it reaches the loss
      if (rows.is_training && job.dropout_rate > 0)
        value *= rows.noise(row).dropout_at(rows.cell(row), job.layer, job.dropout_rate, unit);
    }
    job.output.row(row)[unit] = value;
  }
  if (thread_x() == 0) job.output.row(row)[job.width] = 1;
}

__global__ void activate_backward_kernel(PassRows rows, HiddenJob job, Grid gradient) {
  const int row = row_of_warp();
  if (row >= rows.size()) return;
  float* const g = gradient.row(row);
  const float kept_scale = rows.is_training ? 1 / (1 - job.dropout_rate) : 1;
  // An output is above zero only if its row is live, ReLU passed it and dropout kept it.
  for (int unit = thread_x(); unit < job.width; unit += warp_lanes)
    g[unit] = job.output.row(row)[unit] > 0 ? kept_scale * g[unit] : 0;
  if (job.normalized.data == nullptr || !rows.is_live(row)) return;

  const float* const y = job.normalized.row(row);
  float sum = 0;
  float dot = 0;
  for (int unit = thread_x(); unit < job.width; unit += warp_lanes) {
    sum += g[unit];
    dot += g[unit] * y[unit];
  }
  sum = over_warp(sum) / static_cast<float>(job.width);
  dot = over_warp(dot) / static_cast<float>(job.width);
  for (int unit = thread_x(); unit < job.width; unit += warp_lanes)
    g[unit] = job.row_inverse_deviations[row] * (g[unit] - sum - y[unit] * dot);
}

__global__ void __launch_bounds__(warp_lanes* column_slices)
    standardize_backward_kernel(PassRows rows, HiddenJob job, Grid gradient, Grid affine_gradients) {
  __shared__ ColumnScratch scratch;
  const BlockColumn own(rows, job.width);
  float scale_gradient = 0;
  float shift_gradient = 0;
  for (int row = own.begin; row < own.end; row += column_slices) {
    scale_gradient += gradient.row(row)[own.unit] * job.linear.row(row)[own.unit];
    shift_gradient += gradient.row(row)[own.unit];
  }
  scale_gradient = over_column(scale_gradient, scratch.data());
  shift_gradient = over_column(shift_gradient, scratch.data());
  if (own.speaks) {
    affine_gradients.row(own.block)[own.unit] = scale_gradient;
    affine_gradients.row(own.block)[job.affine.stride + own.unit] = shift_gradient;
  }
  // In training the mean and variance depend on the cells too; running statistics do not.
  const float feedback = rows.is_training ? 1 / fmaxf(1, own.cells) : 0;
  for (int row = own.begin; row < own.end; row += column_slices) {
    float& g = gradient.row(row)[own.unit];
    g = job.affine.row(0)[own.unit] * job.inverse_deviations.row(own.block)[own.unit] *
        (g - feedback * (shift_gradient + job.linear.row(row)[own.unit] * scale_gradient));
  }
}

dim3 column_grid(const PassRows& rows, const HiddenJob& job) {
  return {job.affine.data == nullptr ? 0 : static_cast<unsigned>(rows.blocks),
          blocks_for(job.width, warp_lanes)};
}

}  // namespace

void activate(cudaStream_t stream, const PassRows& rows, const HiddenJob& job) {
  launch(stream, column_grid(rows, job), dim3(warp_lanes, column_slices), standardize_kernel, rows, job);
  launch_warps(stream, rows.size(), activate_kernel, rows, job);
}

void activate_backward(cudaStream_t stream, const PassRows& rows, const HiddenJob& job, Grid gradient,
                       Grid affine_gradients) {
  launch_warps(stream, rows.size(), activate_backward_kernel, rows, job, gradient);
  launch(stream, column_grid(rows, job), dim3(warp_lanes, column_slices), standardize_backward_kernel, rows,
         job, gradient, affine_gradients);
}

}  // namespace syncyte::cuda
