#pragma once

#include "store/rows.hpp"

namespace syncyte {

// Some cells and genes of an atlas. An empty list means all.
struct RowSubset {
  std::span<const Index> cells;         // it is borrowed
  std::span<const std::int32_t> genes;  // rising

  bool is_all() const { return cells.empty() && genes.empty(); }
};

// Collective over the world. Rows that are numbered as if only these had been loaded, with slots by
// `shuffle`. They take no memory but a block's: with some of the genes, a row is coded anew whenever it is
// wanted. Every rank must be able to locate all of `whole`, which has `n_genes`.
std::unique_ptr<Rows> choose_rows(Rows& whole, Index n_genes, const RowSubset& subset,
                                  const Permutation& shuffle, Index max_block_cells, const Cluster& cluster);

// For a copy of rows that every rank can locate. It borrows them.
std::unique_ptr<CountReader> read_rows(Rows& rows, Index n_cells);

}  // namespace syncyte
