#pragma once

#include "atlas/counts/row_reader.hpp"

namespace syncyte {

// Replaces `out`.
void decode_rows(std::span<const ByteView> coded, const CountCode& code, Index n_genes, CsrRows& out,
                 ThreadTeam& team);

// One input's counts as it stores them. Work counts from the input's start.
class RowReader::Source {
 public:
  Source(const Inputs& inputs, Index input);

  void share(const Cluster& cluster, ThreadTeam& team);
  // The rest of this rank's run through the input. Only the first call counts.
  void expect(Range work, const CellSelection& cells);
  // Adds the chosen cells there to `slab`, and to `places` their rows in `stored`, which it fills.
  void read(Range work, const CellSelection& cells, RowSlab& slab, std::vector<Index>& places,
            CsrRows& stored, ThreadTeam& team);
  void measure(Range work, const CellSelection& cells, Extent& extent);

  Index bytes_read() const { return matrix_ ? matrix_->bytes_read() : packed_bytes_read_; }
  std::string_view method() const { return matrix_ ? matrix_->method() : "packed"; }

 private:
  static constexpr Index block_rows = 1 << 14;

  Index work_before(Index row);
  Index first_row_from(Index work);
  Range chosen_cells(Range work, const CellSelection& cells);
  void read_pages(Range work, const CellSelection& cells, RowSlab& slab, CsrRows& stored, ThreadTeam& team);

  const Input& input_;
  std::unique_ptr<CellMatrix> matrix_;
  std::map<Index, Index> block_starts_;  // the work before each block of rows, as far as it was needed
  bool is_told_ = false;
  Index block_ = -1;
  std::vector<Index> block_offsets_;

  std::shared_ptr<const PackedFile> packed_;
  Bytes pages_;
  Index packed_bytes_read_ = 0;
};

}  // namespace syncyte
