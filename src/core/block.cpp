#include "syncyte/core/block.hpp"

#include "syncyte/core/error.hpp"

namespace syncyte {

Block::Block(const DataShape& shape, Index max_cells, Index max_nonzeros_per_cell)
    : offsets(max_cells + 1),
      genes(narrow<std::int32_t>(max_cells * max_nonzeros_per_cell,
                                 "The nonzeros in a block of --batch-size cells")),
      counts(genes.size()),
      codes(max_cells * shape.n_code_columns()),
      continuous(max_cells * shape.n_continuous),
      scale(max_cells) {}

}  // namespace syncyte
