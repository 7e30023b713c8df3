#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "syncyte/core/model_options.hpp"
#include "syncyte/core/thread_team.hpp"

namespace syncyte {

// Cells by their row in the input.
using CellList = std::span<const Index>;

// Some cells, decoded. The arrays are sized once, for the largest block that can occur.
struct Block {
  Block(const DataShape& shape, Index max_cells, Index max_nonzeros_per_cell);

  CellList cells;
  std::vector<std::int32_t> offsets;  // [cells + 1], into genes and counts
  std::vector<std::int32_t> genes;    // rising within a cell
  std::vector<float> counts;          // all above zero
  std::vector<std::int32_t> codes;    // [cells, columns of codes]
  std::vector<float> continuous;      // [cells, continuous covariates]
  std::vector<float> scale;  // what the decoder's output is multiplied by: size factor or library size

  Index size() const { return std::ssize(cells); }
};

// Where engines get cells from.
class CellSource {
 public:
  virtual ~CellSource() = default;

  virtual Index max_nonzeros_per_cell() const = 0;
  // Allocates nothing. `cells` must outlive the use of `block`.
  virtual void read(CellList cells, Block& block, ThreadTeam& team) = 0;
};

}  // namespace syncyte
