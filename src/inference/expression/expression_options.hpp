#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/range.hpp"

namespace syncyte {

// The names and defaults are those of scvi-tools' get_normalized_expression.
struct ExpressionOptions {
  std::string gene_list;
  std::vector<std::string> transform_batch;
  std::optional<double> library_size = 1;  // none for each cell's own
  Index n_samples = 1;                     // 0 decodes the latent mean
  std::string groupby;

  friend bool operator==(const ExpressionOptions&, const ExpressionOptions&) = default;
};

}  // namespace syncyte
