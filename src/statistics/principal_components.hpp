#pragma once

#include "io/matrices/matrix.hpp"

namespace syncyte {

// The rows' first principal components, as [rows, n_components], by subspace iteration. Components past the
// matrix's rank are zero. The threads do not change the result.
std::vector<float> principal_components(const CsrRows& rows, Index n_columns, Index n_components,
                                        std::uint64_t key, ThreadTeam& team);

}  // namespace syncyte
