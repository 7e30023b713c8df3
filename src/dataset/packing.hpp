#pragma once

#include "dataset/dataset.hpp"

namespace syncyte {

struct PackingPlan {
  std::filesystem::path path;
  std::filesystem::path scratch;  // for a second copy of the coded counts, while they are shuffled
  Index seed = 0;
  Index buffer_bytes = 0;  // that each rank may use
};

// Collective over the world. The first rank writes the file.
CountTotals write_packed(const Dataset& dataset, CountReader& counts, const PackingPlan& plan,
                         const Communicator& ranks, ThreadTeam& team, Reporter& reporter);

}  // namespace syncyte
