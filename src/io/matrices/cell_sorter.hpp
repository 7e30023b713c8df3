#pragma once

#include <optional>

#include "io/bytes/scratch.hpp"
#include "io/matrices/matrix.hpp"

namespace syncyte {

// A matrix in a scratch file, by cell: the offsets, then each entry's gene and value.
struct SortedCopy {
  std::shared_ptr<ScratchFile> file;
  Index start = 0;
  Index n_cells = 0;

  void read_offsets(Range cells, std::span<Index> out) const;
  void read(Range cells, CsrRows& out) const;
};

// Sorts entries by cell through a nameless file, keeping each cell's in the order given. Its memory is two
// buffers and a count for each cell.
class CellSorter {
 public:
  CellSorter(Index n_cells, std::filesystem::path folder, Index buffer_entries = 1 << 20);

  // Both must be in range.
  void add(Index cell, Index gene, float value) {
    buffer_.push_back({static_cast<std::int32_t>(cell), static_cast<std::int32_t>(gene), value});
    if (std::ssize(buffer_) == buffer_entries_) spill();
  }
  SortedCopy finish(const std::shared_ptr<ScratchFile>& destination);

 private:
  struct Entry {
    std::int32_t cell;
    std::int32_t gene;
    float value;
  };

  void sort_buffer();
  void spill();
  // Moves the entries of cells before `end_cell` from the front of a run to the buffer.
  void take_from(Range& run, Index end_cell);

  std::filesystem::path folder_;
  Index buffer_entries_;
  std::vector<Index> offsets_;  // until the end, the count of the cell before
  std::vector<Entry> buffer_;
  std::vector<Entry> spare_;
  std::optional<ScratchFile> spilled_;
  std::vector<Range> runs_;  // of entries in `spilled_`, each sorted
};

}  // namespace syncyte
