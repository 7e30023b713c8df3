#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "cells/cell_draw.hpp"
#include "cells/count_code.hpp"
#include "cells/data_shape.hpp"
#include "core/thread_team.hpp"

namespace syncyte {

// Cells by their row in the input.
using CellList = std::span<const Index>;

// Blocks that are made one at a time.
struct BlockSeries {
  Index size = 0;
  std::function<CellList(Index)> cells;  // they last until the next call
  std::function<BlockDraw(Index)> draw;  // the same cells; it may be absent
};

// Some cells, with their counts still in the code. The arrays are sized once, for the largest block.
struct CodedBlock {
  CodedBlock(DataShape data_shape, Index max_cells);

  DataShape shape;
  CellList cells;
  std::vector<ByteView> rows;
  std::vector<std::int32_t> codes;  // [cells, columns of codes]
  std::vector<float> continuous;    // [cells, continuous covariates]
  // What the decoder's output is multiplied by: the size factor, or else, once decoded, the library size.
  std::vector<float> scale;
  std::vector<float> proteins;  // [cells, proteins]; negative for one that was not measured

  Index size() const { return std::ssize(cells); }
};

// Where engines get cells from.
class CellSource {
 public:
  virtual ~CellSource() = default;
  virtual const CountCode& code() const = 0;
  virtual Index max_nonzeros_per_cell() const = 0;
  virtual Index max_row_bytes() const = 0;
  // Fills in `block` for its cells. The rows last until the next call. Allocates nothing.
  virtual void locate(CodedBlock& block) = 0;
};

// Some cells, decoded.
struct Block : CodedBlock {
  Block(const DataShape& data_shape, Index max_cells, Index max_nonzeros_per_cell);

  // Allocates nothing. `wanted` must outlive the use of the block.
  void read(CellSource& source, CellList wanted, ThreadTeam& team);

  std::vector<std::int32_t> offsets;  // [cells + 1], into genes and counts
  std::vector<std::int32_t> genes;    // rising within a cell
  std::vector<float> counts;          // all above zero
};

}  // namespace syncyte
