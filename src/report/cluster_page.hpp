#pragma once

#include "dataset/cell_columns.hpp"
#include "training/run/run_record.hpp"

namespace syncyte {

// The report.html of `cluster`, for one rank. `facts` is its run.json, and `latent` its latent.h5ad.
// `batches` may be empty.
std::string cluster_page(const Json& facts, const std::filesystem::path& latent, const CellGroups& batches,
                         Index seed);

}  // namespace syncyte
