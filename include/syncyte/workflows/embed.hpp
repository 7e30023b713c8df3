#pragma once

#include "syncyte/workflows/model_request.hpp"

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

struct EmbedRequest : ModelRequest {
  bool minify = false;
  bool normalized = false;
  ExpressionOptions expression;
};

// Streams the cells through a model into an h5ad file. Collective over the world.
void embed(const EmbedRequest& request, const Cluster& cluster, Reporter& reporter);

}  // namespace syncyte
