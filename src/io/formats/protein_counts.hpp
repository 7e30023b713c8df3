#pragma once

#include "io/formats/formats.hpp"

// The ways in which a file may hold its cells' proteins.
namespace syncyte {

// From a matrix of cells by proteins.
ProteinCounts proteins_of_matrix(std::string label, std::vector<std::string> names,
                                 std::shared_ptr<CellMatrix> matrix);

// From a data frame, whose columns are the proteins.
ProteinCounts proteins_of_table(std::string label, const Table& table);

// The rows of `matrix`, which belong to `own_cells`, in the order of `cells`. A cell that it lacks gets NaN.
std::unique_ptr<CellMatrix> match_cells(std::unique_ptr<CellMatrix> matrix, const Table& own_cells,
                                        const Table& cells, const MatrixContext& context);

}  // namespace syncyte
