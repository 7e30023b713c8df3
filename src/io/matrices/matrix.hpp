#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/thread_team.hpp"
#include "parallel/cluster.hpp"

namespace syncyte {

// The most genes, and the most cells, in a file.
inline constexpr Index max_genes = 10'000'000;
inline constexpr Index max_file_cells = 1'000'000'000;

// X, raw.X or a layer.
struct MatrixName {
  std::string layer;
  bool raw = false;

  std::string path() const;    // in the file
  std::string label() const;   // in messages
  std::string option() const;  // how the user asks for it

  friend bool operator==(const MatrixName&, const MatrixName&) = default;
};

// A run of cells. Every gene is in range. A cell's genes may be unsorted or repeated, and its values may be
// anything: zero, negative or not finite.
struct CsrRows {
  std::vector<Index> offsets;  // one more than the cells, from 0
  std::vector<std::int32_t> genes;
  std::vector<float> values;

  // Of `genes` and `values`, for the run's cell `i`.
  Range entries(Index i) const { return {offsets[i], offsets[i + 1]}; }
};

// A matrix of any format and layout, as cells by genes. Only the main thread may call it.
//
// A layout that cannot be read by cell is sorted into a scratch file at the first call of `read_offsets` or
// `read`. The copy lasts as long as the FileOpener does, so opening the file again does not repeat the work.
class CellMatrix {
 public:
  virtual ~CellMatrix() = default;

  virtual Index n_cells() const = 0;
  virtual Index n_genes() const = 0;
  // As stored: "csr", "csc", "dense", "coordinates" or "text".
  virtual std::string_view layout() const = 0;
  // The stored values, zeros included. It is known without reading them.
  virtual Index n_entries() const = 0;

  // For cutting shards: the entries stored before each of `cells`, which may end with n_cells() itself. They
  // are checked to rise from 0 to n_entries(). Reading a run of cells gives at most their difference.
  virtual void read_offsets(Range cells, std::span<Index> out) = 0;
  // Replaces `out`, and reuses its memory.
  virtual void read(Range cells, CsrRows& out, ThreadTeam& team) = 0;

  // Optional, for a matrix that all ranks will read. Collective over the world, as its destruction then is.
  // HDF5 is then read through MPI-IO, and a sorted copy is made once for each node.
  virtual void share(const Cluster& /*cluster*/, ThreadTeam& /*team*/) {}
  // Optional. This rank will read these cells in order, so those at an address can be fetched ahead.
  virtual void expect(Range /*cells*/) {}
  // A few thousand of the first stored values, without sorting or reading the rest.
  virtual std::vector<float> sample_values() = 0;

  // From the file, so before decompression.
  virtual Index bytes_read() const = 0;
  // "mpi-io", "posix", "http" or "socket".
  virtual std::string_view method() const = 0;
};

}  // namespace syncyte
