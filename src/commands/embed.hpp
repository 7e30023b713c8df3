#pragma once

#include "inference/expression/expression_options.hpp"
#include "inference/model_request.hpp"

namespace syncyte {

struct EmbedRequest : ModelRequest {
  bool minify = false;
  bool normalized = false;
  ExpressionOptions expression;
};

// Streams the cells through a model into an h5ad file. Collective over the world.
void embed(const EmbedRequest& request, const Cluster& cluster, Reporter& reporter);

}  // namespace syncyte
