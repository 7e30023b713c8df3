#pragma once

#include "graph/scores/workers.hpp"
#include "report/colour_columns.hpp"

// The cells that the report draws and scores. All cells are put in a seeded order. The sample is the first
// few thousand, and besides them the first few of each category that those leave short.
namespace syncyte {

// Only the categories that the sample has are listed.
struct SampledColumn {
  std::string key;
  ColumnUse use;
  std::vector<std::string> names;
  std::vector<Index> sizes;         // among all cells
  Index n_categories = 0;           // that any cell has
  std::vector<std::int32_t> codes;  // by sampled cell: a place in `names`, or -1
};

struct CellSample {
  std::vector<Index> cells;
  Index n_random = 0;         // the first cells, which alone are a fair sample
  std::vector<float> latent;  // [cells, n_latent]
  std::vector<SampledColumn> columns;
};

// Collective. `latent` has a row for each cell. Each rank reads its own part of it, and of the columns.
CellSample sample_cells(const Hdf5Node& latent, std::span<const ColourColumn> columns, std::uint64_t key,
                        const ReportWorkers& workers);

}  // namespace syncyte
