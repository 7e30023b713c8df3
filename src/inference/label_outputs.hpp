#pragma once

#include "core/reporter.hpp"
#include "inference/evaluators.hpp"
#include "io/write/column_writer.hpp"
#include "job/shared_output.hpp"

// The labels that a model gives cells, in an h5ad file.
namespace syncyte {

// In obsm, such as "X_scVI".
std::string latent_key(const ModelOptions& options);

// Each adds a column to obs for ranks to fill in. One of the input's that has its name is kept under another.
ColumnWriter add_own_column(const Hdf5Node& root, const std::string& name, const ColumnType& type,
                            Index n_cells, Reporter& reporter);
void add_label_column(const Hdf5Node& root, const std::string& name, std::span<const Category> labels,
                      Index n_cells, Reporter& reporter);
void add_real_column(const Hdf5Node& root, const std::string& name, Index n_cells, Reporter& reporter);

// scANVI's predicted_label, confidence and probabilities.
void lay_out_predictions(const Hdf5Node& root, const Model& model, Index n_cells, Reporter& reporter);
// Collective. Fills them in from the cells' latent means, and returns each cell's class.
std::vector<std::int32_t> write_predictions(const SharedOutput& out, Evaluators& evaluators, Range cells,
                                            std::span<const float> means);

}  // namespace syncyte
