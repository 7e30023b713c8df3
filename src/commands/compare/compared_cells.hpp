#pragma once

#include "commands/compare/compare.hpp"
#include "dataset/dataset.hpp"

namespace syncyte {

struct ComparedEmbedding {
  std::string name;
  Index width = 0;
  std::vector<float> values;  // [sampled cells, width]
};

// A sample of the cells that all runs have. Every rank has all of it.
struct ComparedCells {
  Index n_shared = 0;
  std::vector<Index> rows;  // in the first run, rising
  std::vector<std::int32_t> batches;
  std::vector<std::int32_t> labels;  // none without a key; -1 for a cell that lacks one
  std::vector<ComparedEmbedding> embeddings;
};

// A sweep's folder stands for its finished runs.
std::vector<std::string> expand_sweeps(std::span<const std::string> given);

// Both are collective over the world. `first` has every cell of runs[0].
ComparedCells sample_shared_cells(const CompareRequest& request, std::span<const std::string> runs,
                                  const Dataset& first, const DataContext& context);

// The principal components of the cells' log-normalised counts, at the first run's genes. Nothing, after a
// warning, if its inputs are gone.
std::optional<ComparedEmbedding> unintegrated_cells(const CompareRequest& request, const std::string& run,
                                                    const Dataset& first, std::span<const Index> rows,
                                                    const DataContext& context);

}  // namespace syncyte
