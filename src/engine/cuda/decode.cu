#include "threads.cuh"

namespace syncyte::cuda {
namespace {

constexpr int decode_threads = 128;

// One warp. A run of one-byte pairs is read by a lane each, and the lane after them reads the escape that
// ends the run. Returns the lane's part of the library size, or NaN if the row is damaged.
__device__ float decode_counts(RowCursor start, const DecodeJob& job, int row) {
  const DecodedRows& out = job.out;
  const int lane = thread_x();
  const Index claimed = start.varint();
  bool damaged = start.damaged || claimed > out.max_nonzeros;
  const int n = damaged ? 0 : static_cast<int>(claimed);
  int at = static_cast<int>(start.at);
  int last_gene = -1;
  int done = 0;
  float library = 0;
  while (done < n) {
    RowCursor own{start.bytes, start.size, at + lane};
    const bool is_pair = own.at < own.size && own.bytes[own.at] < whole_escape;
    const unsigned others = __ballot_sync(all_lanes, !is_pair);
    const int run = others == 0 ? warp_lanes : __ffs(static_cast<int>(others));
    const int taken = run < n - done ? run : n - done;
    const CountPair pair = lane < taken ? own.nonzero(job.pairs, job.n_genes) : CountPair{0, 0};

    int gene = static_cast<int>(pair.gap);
    for (int distance = 1; distance < warp_lanes; distance *= 2) {
      const int before = __shfl_up_sync(all_lanes, gene, distance);
      if (lane >= distance) gene += before;
    }
    gene += last_gene;
    damaged = __ballot_sync(all_lanes, own.damaged || gene >= job.n_genes) != 0;
    if (damaged) break;
    if (lane < taken) {
      const float value = log1pf(pair.count);
      const Index entry = static_cast<Index>(row) * out.max_nonzeros + done + lane;
      out.genes[entry] = gene;
      out.values[entry] = value;
      out.counts.row(row)[gene] = pair.count;
      out.log_counts.row(row)[gene] = value;
      library += pair.count;
    }
    last_gene = __shfl_sync(all_lanes, gene, taken - 1);
    at = __shfl_sync(all_lanes, static_cast<int>(own.at), taken - 1);
    done += taken;
  }
  if (lane == 0) out.n_nonzeros[row] = done;
  return damaged || at != start.size ? NAN : library;
}

// A block for each row. Left to aim for more blocks on a multiprocessor, ptxas spills registers.
__global__ void __launch_bounds__(decode_threads, 4) decode_kernel(PassRows rows, DecodeJob job) {
  const int row = static_cast<int>(blockIdx.x);
  const DecodedRows& out = job.out;
  const RecordFormat& format = job.format;
  const std::uint32_t* record = nullptr;
  if (rows.is_live(row))
    record = job.records.words + job.records.places[job.records.places_are_by_cell ? rows.cells[row] : row];

  for (int gene = thread_x(); gene < job.n_genes; gene += decode_threads) {
    out.counts.row(row)[gene] = 0;
    out.log_counts.row(row)[gene] = 0;
  }
  for (int j = thread_x(); j < format.n_codes; j += decode_threads) {
    out.codes[static_cast<Index>(row) * format.n_codes + j] =
        record == nullptr ? 0 : static_cast<int>(record[1 + j]);
  }
  for (int j = thread_x(); j < format.n_continuous; j += decode_threads) {
    out.continuous[static_cast<Index>(row) * format.n_continuous + j] =
        record == nullptr ? 0 : __uint_as_float(record[1 + format.n_codes + j]);
  }
  __syncthreads();
  if (thread_x() >= warp_lanes) return;

  float scale = 0;
  if (record != nullptr) {
    const std::uint32_t* const coded = record + format.header_words();
    scale = over_warp(decode_counts({reinterpret_cast<const std::uint8_t*>(coded), record[0]}, job, row));
    if (job.has_size_factor && scale >= 0) scale = __uint_as_float(coded[-1]);
  }
  if (thread_x() != 0) return;
  out.scale[row] = scale;
  if (record == nullptr) out.n_nonzeros[row] = 0;
}

__global__ void places_kernel(PassRows rows, const Index* places, Index first_word, Index* by_cell) {
  const int row = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (row < rows.size() && rows.is_live(row)) by_cell[rows.cells[row]] = first_word + places[row];
}

}  // namespace

void decode_rows(cudaStream_t stream, const PassRows& rows, const DecodeJob& job) {
  launch(stream, rows.size(), decode_threads, decode_kernel, rows, job);
}

void note_places(cudaStream_t stream, const PassRows& rows, const Index* places, Index first_word,
                 Index* by_cell) {
  launch(stream, blocks_for(rows.size(), decode_threads), decode_threads, places_kernel, rows, places,
         first_word, by_cell);
}

}  // namespace syncyte::cuda
