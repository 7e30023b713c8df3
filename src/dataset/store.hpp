#pragma once

#include "dataset/cell_columns.hpp"
#include "store/rows.hpp"

namespace syncyte {

// Coded rows and columns, as the blocks that engines take.
class Store final : public CellSource {
 public:
  Store(const CellColumns& columns, Rows& rows) : columns_(columns), rows_(rows) {}

  const CountCode& code() const override { return rows_.code(); }
  Index max_nonzeros_per_cell() const override { return rows_.totals().max_cell_nonzeros; }
  Index max_row_bytes() const override { return rows_.totals().max_cell_bytes; }
  void locate(CodedBlock& block) override;

 private:
  const CellColumns& columns_;
  Rows& rows_;
};

}  // namespace syncyte
