// The gradient of a category's weights is a sum over its cells. Sorting the rows by category lets one block
// take each sum in a fixed order, where atomic additions would make every run different.
#include "engine/cuda/kernels/threads.cuh"

namespace syncyte::cuda {
namespace {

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

// A job has a team of blocks for each category or, if those outnumber the rows, for each place; and then only
// a group's first place has work.
struct SumTeams {
  SYNCYTE_PORTABLE explicit SumTeams(const SumJob& job)
      : first_column(job.first_column - job.first_column % vector_floats),
        end_column(job.first_column + job.width),
        teams(std::min(job.groups.n_categories, job.groups.n_rows)),
        members(std::min(static_cast<int>(divide_up(end_column - first_column, strip_width)),
                         1 + 4096 / std::max(1, teams))) {}

  SYNCYTE_PORTABLE int blocks() const { return teams * members; }

  int first_column;
  int end_column;
  int teams;
  int members;
};

__global__ void __launch_bounds__(strip_threads) group_sum_kernel(const __grid_constant__ SumJobs all) {
  __shared__ Scratch<Four, strip_threads> scratch;
  int block = static_cast<int>(blockIdx.x);
  int number = 0;
  for (; block >= SumTeams(all.jobs[number]).blocks(); ++number) block -= SumTeams(all.jobs[number]).blocks();
  const SumJob& job = all.jobs[number];
  const Groups& groups = job.groups;
  const SumTeams plan(job);

  const bool is_by_place = groups.n_categories > groups.n_rows;
  const int team = block / plan.members;
  const int code = is_by_place ? groups.codes[team] : team;
  const int begin = groups.rows == nullptr ? 0 : first_place_from(groups, code);
  if (is_by_place && begin != team) return;
  const int end = groups.rows == nullptr ? groups.n_rows : first_place_from(groups, code + 1);
  if (begin == end) return;

  for (int first = plan.first_column + block % plan.members * strip_width; first < plan.end_column;
       first += plan.members * strip_width) {
    const int column = first + vector_floats * thread_x();
    Four sum{};
#pragma unroll 4
    for (int place = begin + thread_y(); column < plan.end_column && place < end; place += strip_slices)
      sum = sum + Four::at(job.values.row(groups.rows == nullptr ? place : groups.rows[place]) + column);
    sum = over_column(sum, scratch.data());
    for (int i = 0; i < vector_floats; ++i) {
      if (thread_y() == 0 && column + i >= job.first_column && column + i < plan.end_column)
        job.sums.row(code)[column + i - job.first_column] += sum[i];
    }
  }
}

}  // namespace

void sort_groups(cudaStream_t stream, const int* codes, int n_codes, const Groups& groups) {
  launch_warps(stream, groups.n_rows, sort_kernel, codes, n_codes, groups);
}

void add_group_sums(cudaStream_t stream, const SumJobs& jobs) {
  unsigned blocks = 0;
  for (int i = 0; i < jobs.size; ++i) blocks += SumTeams(jobs.jobs[i]).blocks();
  launch(stream, blocks, dim3(strip_vectors, strip_slices), group_sum_kernel, jobs);
}

}  // namespace syncyte::cuda
