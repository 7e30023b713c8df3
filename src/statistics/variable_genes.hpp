#pragma once

#include "atlas/counts/row_reader.hpp"

// Highly variable genes by the method of Seurat v3, as scanpy computes it.
namespace syncyte {

struct RankOptions {
  Index n_top_genes = 0;
  double span = 0;
  std::span<const Category> batches;
  std::span<const std::int32_t> batch_of_cell;  // empty if there is one batch
  std::span<const std::uint8_t> marks;          // the cells to use; empty for all
  std::uint64_t* digest = nullptr;  // if given, gains this rank's part of the digest of their counts
  HvgFlavor flavor = HvgFlavor::seurat_v3;
};

// scanpy's columns.
struct GeneFigures {
  bool is_highly_variable = false;
  std::optional<double> rank;  // the median over the batches in which it is among the top
  double mean = 0;
  double variance = 0;
  double normalized_variance = 0;
  Index n_batches = 0;  // in which it is among the top
};

// Collective over the world. For each chosen gene. With whole counts, any number of ranks gives the same
// bits.
std::vector<GeneFigures> rank_genes(const RowChoice& choice, const RankOptions& options,
                                    const DataContext& context);

}  // namespace syncyte
