#pragma once

#include "core/reporter.hpp"
#include "training/request.hpp"

namespace syncyte {

// Trains scVI, embeds every cell, and writes the run's folder. Collective over the world.
void train(const TrainRequest& request, const Cluster& cluster, Reporter& reporter);

}  // namespace syncyte
