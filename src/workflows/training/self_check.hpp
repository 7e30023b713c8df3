#pragma once

#include "syncyte/engine/gpu_options.hpp"
#include "syncyte/parallel/cluster.hpp"
#include "syncyte/reducer/learner.hpp"
#include "syncyte/sampler/sampler.hpp"

// The cuda engine against the cpu engine, on the user's own GPU, model and cells. Each function returns what
// differs, or nothing.
namespace syncyte {

struct Trial {
  const LearnerSetup& setup;
  const Snapshot& start;
  Sampler& sampler;
  Precision precision;
};

// Collective over the world. Both take a whole step, with its reduction and update, and then evaluate.
std::string check_learner(Learner& learner, const Trial& trial, const Cluster& cluster);

// The loss and the latent of some cells, in evaluation mode.
std::string compare_engines(Engine& engine, Engine& reference, const ParameterLayout& layout, CellList cells,
                            Precision precision);

// Collective. The lowest rank's that is not empty.
std::string first_fault(const std::string& own, const Communicator& ranks);

}  // namespace syncyte
