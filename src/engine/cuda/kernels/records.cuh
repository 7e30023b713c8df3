#pragma once

#include "engine/cuda/kernels/threads.cuh"

// From a cell's record to its row of the arrays. Each function is for one warp.
namespace syncyte::cuda {

// A run of one-byte pairs is read by a lane each, and the lane after them reads the escape that
// ends the run. Returns the lane's part of the library size, or NaN if the row is damaged.
__device__ inline float decode_counts(RowCursor start, const DecodeJob& job, const GeneJob& to, int row) {
  const SparseRows& out = to.rows;
  const Index first = static_cast<Index>(row) * job.max_nonzeros;
  const int lane = thread_x();
  const Index claimed = start.varint();
  bool damaged = start.damaged || claimed > job.max_nonzeros;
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
    const CountPair pair = lane < taken ? own.nonzero(job.pairs, to.n_genes) : CountPair{0, 0};

    int gene = static_cast<int>(pair.gap);
    for (int distance = 1; distance < warp_lanes; distance *= 2) {
      const int before = __shfl_up_sync(all_lanes, gene, distance);
      if (lane >= distance) gene += before;
    }
    gene += last_gene;
    damaged = __ballot_sync(all_lanes, own.damaged || gene >= to.n_genes) != 0;
    if (damaged) break;
    if (lane < taken) {
      out.genes[first + done + lane] = gene;
      out.counts[first + done + lane] = pair.count;
      library += pair.count;
    }
    last_gene = __shfl_sync(all_lanes, gene, taken - 1);
    at = __shfl_sync(all_lanes, static_cast<int>(own.at), taken - 1);
    done += taken;
  }
  if (lane == 0) out.entries[row] = {first, first + done};
  return damaged || at != start.size ? NAN : library;
}

// None if the row is idle.
__device__ inline const std::uint32_t* find_record(const PassRows& rows, const Records& records, int row) {
  if (!rows.is_live(row)) return nullptr;
  if (!records.places_are_by_cell) return records.words + records.places[row];
  const int block = row / rows.block_rows;
  if (block >= rows.header->drawn_blocks) return records.words + records.places[rows.cells[row]];
  const Index cell = records.shuffle.cell_at(records.draws[block].position(row % rows.block_rows));
  if (thread_x() == 0) records.cells[row] = cell;
  return records.words + records.places[cell];
}

__device__ inline void read_record(const PassRows& rows, const DecodeJob& job, const GeneJob& to, int row) {
  const RecordFormat& format = job.records.format;
  const std::uint32_t* const record = find_record(rows, job.records, row);
  for (int j = thread_x(); j < format.n_codes; j += warp_lanes) {
    to.facts.codes[static_cast<Index>(row) * format.n_codes + j] =
        record == nullptr ? 0 : static_cast<int>(record[1 + j]);
  }
  for (int j = thread_x(); j < format.n_continuous; j += warp_lanes) {
    to.facts.continuous[static_cast<Index>(row) * format.n_continuous + j] =
        record == nullptr ? 0 : __uint_as_float(record[1 + format.n_codes + j]);
  }
  for (int j = thread_x(); j < format.n_proteins; j += warp_lanes) {
    to.facts.proteins[static_cast<Index>(row) * format.n_proteins + j] =
        record == nullptr ? 0 : __uint_as_float(record[1 + format.n_codes + format.n_continuous + j]);
  }

  float scale = 0;
  if (record != nullptr) {
    const std::uint32_t* const coded = record + format.header_words();
    scale = over_warp(decode_counts({reinterpret_cast<const std::uint8_t*>(coded), record[0]}, job, to, row));
    if (job.has_size_factor && scale >= 0) scale = __uint_as_float(coded[-1]);
  }
  if (thread_x() != 0) return;
  job.scale[row] = scale;
  if (record == nullptr) to.rows.entries[row] = {};
}

}  // namespace syncyte::cuda
