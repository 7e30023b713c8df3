#include "cells/block.hpp"

#include <utility>

#include "core/error.hpp"

namespace syncyte {

CodedBlock::CodedBlock(DataShape data_shape, Index max_cells)
    : shape(std::move(data_shape)),
      rows(max_cells),
      codes(max_cells * shape.n_code_columns()),
      continuous(max_cells * shape.n_continuous),
      scale(max_cells),
      proteins(max_cells * shape.n_proteins) {}

Block::Block(const DataShape& data_shape, Index max_cells, Index max_nonzeros_per_cell)
    : CodedBlock(data_shape, max_cells),
      offsets(max_cells + 1),
      genes(narrow<std::int32_t>(max_cells * max_nonzeros_per_cell,
                                 "The nonzeros in a minibatch of --batch-size cells")),
      counts(genes.size()) {}

void Block::read(CellSource& source, CellList wanted, ThreadTeam& team) {
  cells = wanted;
  source.locate(*this);
  for (Index i = 0; i < size(); ++i)
    offsets[i + 1] = offsets[i] + static_cast<std::int32_t>(CountCode::nonzeros(rows[i]));
  const CountCode& code = source.code();
  team.share_out([&](int thread) {
    const Range own = Range{0, size()}.part(thread, team.size());
    for (Index i = own.begin; i < own.end; ++i) {
      float* const values = counts.data() + offsets[i];
      code.decode(rows[i], shape.n_genes, genes.data() + offsets[i], values);
      if (shape.has_size_factor) continue;
      const Index n = offsets[i + 1] - offsets[i];
      float library = 0;
#pragma omp simd reduction(+ : library)
      for (Index j = 0; j < n; ++j) library += values[j];
      scale[i] = library;
    }
  });
}

}  // namespace syncyte
