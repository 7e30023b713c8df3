#pragma once

#include "dataset/dataset.hpp"

// Arrays of obsm, on their way from an input to an output. All of it is for one rank.
namespace syncyte {

inline constexpr Index most_dimensions = 1024;

// Gives a cell's row in an array, or -1 if it has none.
using RowOfCell = std::function<Index(Index cell)>;

// A cell that has no row gets NaN.
void read_cells(const CellArray& array, const RowOfCell& row_of, Range cells, std::span<float> out);
void copy_cells(const CellArray& array, const RowOfCell& row_of, Index n_cells, const Hdf5Node& obsm,
                const std::string& name);

// Those of a lone input, and of the runs in --obs. Of two with one name, the later is taken.
void copy_embeddings(const Dataset& dataset, const Hdf5Node& obsm, Reporter& reporter);

}  // namespace syncyte
