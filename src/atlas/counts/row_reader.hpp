#pragma once

#include <numeric>

#include "atlas/inputs/inputs.hpp"
#include "cells/count_code.hpp"
#include "store/cell_selection.hpp"

namespace syncyte {

// Some cells' counts in the chosen genes. They are in order, except from a packed file.
struct RowSlab {
  std::vector<Index> cells;
  std::vector<CountRow> rows;  // by cell: genes rising and each once, and no zeros
  Index work = 0;              // that these cells stand for
  // If the rows are the whole of these arrays, in order, a visitor may take them and leave others. Else null.
  CsrRows* arrays = nullptr;

  std::uint64_t digest() const;  // the sum of digest_of_row
};

inline double total_of(CountRow row) {
  return std::reduce(row.counts.begin(), row.counts.end(), 0.0, [](double a, double b) { return a + b; });
}

// A slab that stays in the caches, for passes that keep nothing of it.
inline Index cached_slab_work(const ThreadTeam& team) {
  return team.size() * (Index{1} << 18);
}

// What to read.
struct RowChoice {
  const Inputs& inputs;
  const CellSelection& cells;
  // For each of the inputs' joined genes, its place among those wanted, or -1. With none, each input gives
  // all its own genes, as it numbers them.
  std::span<const std::int32_t> genes;
  bool takes_any_value = false;  // otherwise one that cannot be a count is refused
};

// The counts of all inputs, whatever their formats, by ranges of work: see Input. Ranges that tile the work
// give every cell once.
class RowReader {
 public:
  using Visit = std::function<void(const RowSlab&)>;

  // Collective over the world, as is its destruction.
  RowReader(const RowChoice& choice, const Cluster& cluster, ThreadTeam& team);
  ~RowReader();
  RowReader(const RowReader&) = delete;
  RowReader& operator=(const RowReader&) = delete;

  Index work() const { return held_ == nullptr ? choice_.inputs.work() : n_cells() * held_cell_work(); }
  Index n_cells() const { return choice_.cells.size(); }
  // Calls `visit` for each input that has chosen cells there. A slab lasts as long as the call.
  void read(Range work, const Visit& visit);
  // The same with every row, chosen or not, and with rows for cells.
  void sample(Range work, const Visit& visit);
  // Collective. Reads every cell once between the ranks, in slabs of about `slab_work`.
  void read_all(Index slab_work, std::string_view activity, Reporter& reporter, const Visit& visit);

  // Whether ranks do better to take slabs in turn than to take one long run each. With long runs, every pass
  // asks a rank for the same part of what is at an address.
  bool prefers_turns() const { return is_shared_ && !has_address_; }
  // The same as `read`, for a slab that was dealt out as `prefers_turns` says.
  void read_dealt(Range slab, const Visit& visit);

  struct Extent {
    Index work = 0;          // of the chosen cells
    Index most_entries = 0;  // in one of them
  };
  // Collective. From the offsets alone.
  Extent measure();

  Index bytes_read() const;
  std::string_view method() const;

 private:
  class Source;
  class Tidier;

  void read(Range work, const CellSelection& cells, const Visit& visit);
  Index held_cell_work() const;
  void read_held(Range work, const Visit& visit);
  void for_each_input(Range work, const std::function<void(Index input, Range own_work)>& visit) const;
  Source& source(Index input);
  void map_genes(Index input);
  void tidy(Index input, const CellSelection& cells);

  RowChoice choice_;
  const Cluster& cluster_;
  ThreadTeam& team_;
  const HeldCounts* held_;  // only `read` and `read_all` can take these
  bool is_shared_;
  bool has_address_;
  std::map<Index, std::unique_ptr<Source>> sources_;  // all, if they are shared, and else the one in hand
  Index closed_bytes_read_ = 0;

  Index mapped_list_ = -1;
  std::vector<std::int32_t> gene_map_;  // by stored gene; empty if they stay as they are
  std::vector<Tidier> tidiers_;         // by thread
  CsrRows stored_;
  std::vector<Index> stored_rows_;  // for each cell of the slab, its place in stored_
  RowSlab slab_;
};

}  // namespace syncyte
