#pragma once

#include "engine/engines.hpp"
#include "engine/gpu_options.hpp"
#include "parallel/cluster.hpp"
#include "reducer/learner.hpp"
#include "sampler/sampler.hpp"

// What runs on a GPU against an engine on the CPUs, on the user's own GPU, model and cells. Each function
// returns what differs, or nothing.
namespace syncyte {

struct Trial {
  const LearnerSetup& setup;
  const Snapshot& start;
  Sampler& sampler;
  Precision precision;
  EngineKind reference;
  bool repeats_bits;  // as LibTorch on a GPU does not
};

// Collective over the world. Both take whole steps, with their reductions and updates, and validate. An error
// on any rank is an AgreedError.
std::string check_learner(Learner& learner, const Trial& trial, const Cluster& cluster);

// The latent of some cells.
std::string compare_engines(Engine& engine, Engine& reference, const ParameterLayout& layout, CellList cells,
                            Precision precision);

// Collective. The lowest rank's that is not empty.
std::string first_fault(const std::string& own, const Communicator& ranks);

}  // namespace syncyte
