#pragma once

#include <vector>

#include "core/range.hpp"

namespace syncyte {

// Every cell has a code for each of these columns: its batch, its label, then each categorical covariate.
inline constexpr Index batch_column = 0;
inline constexpr Index label_column = 1;
inline constexpr Index first_covariate_column = 2;

// What the data decides about a model.
struct DataShape {
  Index n_genes = 0;
  std::vector<Index> n_categories{1, 1};  // by column of codes
  Index n_continuous = 0;
  bool has_size_factor = false;
  Index n_proteins = 0;

  Index n_code_columns() const { return std::ssize(n_categories); }
};

}  // namespace syncyte
