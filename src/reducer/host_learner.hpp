#pragma once

#include <memory>

#include "engine/engines.hpp"
#include "parallel/cluster.hpp"
#include "reducer/learner.hpp"

namespace syncyte {

// The cpu engine, or the torch engine on the CPU, with the two-level reducer. Collective over the world, as
// is its destruction.
std::unique_ptr<Learner> make_host_learner(EngineKind engine, const LearnerSetup& setup,
                                           const Cluster& cluster);

}  // namespace syncyte
