#include "dataset/store.hpp"

namespace syncyte {

void Store::locate(CodedBlock& block) {
  rows_.locate(block.cells, std::span(block.rows).first(block.cells.size()));
  const Index n_columns = std::ssize(columns_.codes);
  const Index n_continuous = std::ssize(columns_.continuous);
  for (Index i = 0; i < block.size(); ++i) {
    const Index cell = block.cells[i];
    for (Index j = 0; j < n_columns; ++j)
      block.codes[i * n_columns + j] = columns_.codes[j].size() == 0 ? 0 : columns_.codes[j][cell];
    for (Index j = 0; j < n_continuous; ++j)
      block.continuous[i * n_continuous + j] = columns_.continuous[j][cell];
    columns_.proteins.read(cell, std::span(block.proteins).subspan(i * columns_.proteins.n_proteins()));
    if (columns_.size_factors.size() > 0) block.scale[i] = columns_.size_factors[cell];
  }
}

}  // namespace syncyte
