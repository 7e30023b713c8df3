#pragma once

#include "commands/train.hpp"

namespace syncyte {

struct InspectRequest {
  TrainRequest run;  // the run whose memory is wanted; its `out` is not used
  std::vector<Index> nodes{1, 2, 4, 8};
  Index ranks_per_node = 1;
  bool json = false;
};

// Describes the inputs, the memory that training on them needs, and a command that would do it. Collective
// over the world.
std::string inspect(const InspectRequest& request, const Cluster& cluster, Reporter& reporter);

}  // namespace syncyte
