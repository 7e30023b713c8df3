// The gradient of a category's weights is a sum over its cells. Sorting the rows by category lets one block
// take each sum in a fixed order, where atomic additions would make every run different.
#include "threads.cuh"

namespace syncyte::cuda {
namespace {

constexpr int group_slices = 8;

// A row's place is the number of rows that come before it. A pass has some thousands of rows at most, and for
// so few, counting them in one launch beats a sort's many.
__global__ void sort_kernel(const int* codes, int n_codes, Groups groups) {
  const int row = row_of_warp();
  if (row >= groups.n_rows) return;
  const int code = codes[static_cast<Index>(row) * n_codes];
  int place = 0;
  for (int other = thread_x(); other < groups.n_rows; other += warp_lanes) {
    const int other_code = codes[static_cast<Index>(other) * n_codes];
    place += other_code < code || (other_code == code && other < row) ? 1 : 0;
  }
  place = over_warp(place);
  if (thread_x() != 0) return;
  groups.rows[place] = row;
  groups.codes[place] = code;
}

__device__ int first_place_from(const Groups& groups, int code) {
  int low = 0;
  for (int high = groups.n_rows; low < high;) {
    const int middle = low + (high - low) / 2;
    if (groups.codes[middle] < code) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// There is a block for each category or, if those outnumber the rows, for each place; and then only a group's
// first place has work.
__global__ void __launch_bounds__(warp_lanes* group_slices)
    group_sum_kernel(Groups groups, Grid values, int width, Grid sums) {
  __shared__ Scratch<float, warp_lanes * group_slices> scratch;
  const bool is_by_place = groups.n_categories > groups.n_rows;
  const int own = static_cast<int>(blockIdx.x);
  const int code = is_by_place ? groups.codes[own] : own;
  const int begin = groups.rows == nullptr ? 0 : first_place_from(groups, code);
  if (is_by_place && begin != own) return;
  const int end = groups.rows == nullptr ? groups.n_rows : first_place_from(groups, code + 1);
  if (begin == end) return;

  for (int first = static_cast<int>(blockIdx.y) * warp_lanes; first < width;
       first += static_cast<int>(gridDim.y) * warp_lanes) {
    const int column = first + thread_x();
    float sum = 0;
#pragma unroll 4
    for (int place = begin + thread_y(); column < width && place < end; place += group_slices) {
      sum += values.row(groups.rows == nullptr ? place : groups.rows[place])[column];
    }
    sum = over_column(sum, scratch.data());
    if (column < width && thread_y() == 0) sums.row(code)[column] += sum;
  }
}

}  // namespace

void sort_groups(cudaStream_t stream, const int* codes, int n_codes, const Groups& groups) {
  launch_warps(stream, groups.n_rows, sort_kernel, codes, n_codes, groups);
}

void add_group_sums(cudaStream_t stream, const Groups& groups, Grid values, int width, Grid sums) {
  constexpr unsigned enough_blocks = 4096;
  const auto n_groups = static_cast<unsigned>(std::min(groups.n_categories, groups.n_rows));
  const unsigned n_runs = std::min(blocks_for(width, warp_lanes), 1 + enough_blocks / std::max(1U, n_groups));
  launch(stream, dim3(n_groups, n_runs), dim3(warp_lanes, group_slices), group_sum_kernel, groups, values,
         width, sums);
}

}  // namespace syncyte::cuda
