#pragma once

#include "core/reporter.hpp"
#include "training/request.hpp"

namespace syncyte {

// Trains scVI, embeds every cell, and writes the run's folder. Collective over the world.
void train(const TrainRequest& request, const Cluster& cluster, Reporter& reporter);

struct HeldPart;

// The same for a new model, on counts that the nodes hold already; or, with no `part`, on those of the
// inputs.
void train_anew(const TrainRequest& request, const HeldPart* part, const Cluster& cluster,
                Reporter& reporter);

}  // namespace syncyte
