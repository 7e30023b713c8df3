#pragma once

#include <functional>

#include "cells/count_code.hpp"
#include "core/reporter.hpp"
#include "core/thread_team.hpp"
#include "parallel/communicator.hpp"

namespace syncyte {

// Of the selected genes.
struct CountTotals {
  Index nonzeros = 0;
  Index fractional = 0;  // nonzeros that are not whole numbers
  Index coded_bytes = 0;
  Index max_cell_nonzeros = 0;
  Index max_cell_bytes = 0;
  double total_counts = 0;
  std::uint64_t digest = 0;  // the sum of digest_of_row; 0 from a packed file that does not have it

  CountTotals& operator+=(const CountTotals& other);
  // Notes a coded row's sizes, but not its counts.
  void add_size(ByteView coded);
};

// What is known of the counts before the long read.
struct CountSurvey {
  CountCode code;
  Index coded_bytes = 0;        // estimated
  Index max_cell_nonzeros = 0;  // an upper bound
};

// The counts of an input, as coded rows, in slabs that any rank can read.
class CountReader {
 public:
  virtual ~CountReader() = default;

  virtual Index n_cells() const = 0;
  virtual const CountSurvey& survey() const = 0;
  // The nonzeros to be read through, selected or not. Slabs share them evenly.
  virtual Index work() const = 0;
  // Whether ranks do better to take slabs in turn than to take one long run each.
  virtual bool prefers_turns() const { return true; }
  // Appends a record for each cell of the slab, keyed by cell.
  virtual CountTotals read(Index slab, Index n_slabs, Bytes& records, ThreadTeam& team) = 0;

  virtual Index bytes_read() const = 0;
  // "mpi-io", "posix" or "packed".
  virtual std::string_view method() const = 0;
};

// What a slab needs in buffers, for each of its nonzeros.
inline constexpr Index slab_bytes_per_nonzero = 20;

// Collective. The ranks read all the counts once between them, a slab each in every round. After each round
// all call `take`, with their own slab's records. Returns the totals over all ranks.
CountTotals read_in_rounds(CountReader& reader, Index slab_nonzeros, const Communicator& ranks,
                           ThreadTeam& team, Reporter& reporter,
                           const std::function<void(ByteView records)>& take);

}  // namespace syncyte
