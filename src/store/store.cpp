#include "syncyte/store/store.hpp"

namespace syncyte {

Store::Store(const CellColumns& columns, Rows& rows, Index max_block_cells)
    : columns_(columns), rows_(rows), located_(max_block_cells) {}

void Store::read(CellList cells, Block& block, ThreadTeam& team) {
  block.cells = cells;
  rows_.locate(cells, std::span(located_).first(cells.size()));
  const Index n_columns = std::ssize(columns_.codes);
  const Index n_continuous = std::ssize(columns_.continuous);
  for (Index i = 0; i < block.size(); ++i) {
    block.offsets[i + 1] = block.offsets[i] + static_cast<std::int32_t>(CountCode::nonzeros(located_[i]));
    for (Index j = 0; j < n_columns; ++j)
      block.codes[i * n_columns + j] = columns_.codes[j].size() == 0 ? 0 : columns_.codes[j][cells[i]];
    for (Index j = 0; j < n_continuous; ++j)
      block.continuous[i * n_continuous + j] = columns_.continuous[j][cells[i]];
  }
  team.run([&](int thread) {
    const Range own = Range{0, block.size()}.part(thread, team.size());
    for (Index i = own.begin; i < own.end; ++i) decode_cell(i, block);
  });
}

void Store::decode_cell(Index i, Block& block) const {
  float* const counts = block.counts.data() + block.offsets[i];
  rows_.code().decode(located_[i], std::ssize(columns_.registry.genes), block.genes.data() + block.offsets[i],
                      counts);
  if (columns_.size_factors.size() > 0) {
    block.scale[i] = columns_.size_factors[block.cells[i]];
    return;
  }
  const Index n = block.offsets[i + 1] - block.offsets[i];
  float library = 0;
#pragma omp simd reduction(+ : library)
  for (Index j = 0; j < n; ++j) library += counts[j];
  block.scale[i] = library;
}

}  // namespace syncyte
