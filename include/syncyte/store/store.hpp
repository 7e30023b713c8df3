#pragma once

#include "syncyte/store/cell_columns.hpp"
#include "syncyte/store/rows.hpp"

namespace syncyte {

// Coded rows and columns, as the blocks that engines take.
class Store final : public CellSource {
 public:
  Store(const CellColumns& columns, Rows& rows, Index max_block_cells);

  Index max_nonzeros_per_cell() const override { return rows_.totals().max_cell_nonzeros; }
  void read(CellList cells, Block& block, ThreadTeam& team) override;

 private:
  void decode_cell(Index i, Block& block) const;

  const CellColumns& columns_;
  Rows& rows_;
  std::vector<ByteView> located_;
};

}  // namespace syncyte
