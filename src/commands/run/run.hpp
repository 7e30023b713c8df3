#pragma once

#include "training/run/recipe.hpp"

namespace syncyte {

// Collective over the world. Loads the atlas, fits the model to a view of it all, and writes the run's
// folder.
void run_recipe(const TrainRequest& given, const Recipe& recipe, const Cluster& cluster, Reporter& reporter);

}  // namespace syncyte
