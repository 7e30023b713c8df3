#pragma once

#include "dataset/cell_columns.hpp"
#include "report/whole_picture.hpp"

namespace syncyte {

// The data of the report.html of `cluster`, for one rank. `facts` is its run.json, and `latent` its
// latent.h5ad. `batches` may be empty. The picture can also be coloured by `genes`.
Json cluster_page(const Json& facts, const std::filesystem::path& latent, const CellGroups& batches,
                  Index seed, std::vector<NumberColumn> genes = {});

}  // namespace syncyte
