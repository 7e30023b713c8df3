#pragma once

#include "inference/de_request.hpp"

namespace syncyte {

// Compares groups of cells gene by gene, and writes CSV. Collective over the world.
void differential_expression(const DeRequest& request, const Cluster& cluster, Reporter& reporter);

}  // namespace syncyte
