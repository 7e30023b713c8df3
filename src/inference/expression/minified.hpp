#pragma once

#include "inference/expression/expression_decoder.hpp"
#include "job/shared_output.hpp"

// scvi-tools' minified data: each cell's posterior and library size in place of its counts.
namespace syncyte {

void lay_out_minified(const Hdf5Node& root, const Model& model, Index n_cells, Reporter& reporter);
// Collective.
void write_minified(const SharedOutput& out, const Model& model, const EncodedSlab& slab);

}  // namespace syncyte
