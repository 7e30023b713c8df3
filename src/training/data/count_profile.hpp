#pragma once

#include "training/data/atlas_view.hpp"

namespace syncyte {

// What a bounded sample of the training cells says of the counts. It does not depend on the ranks.
struct CountProfile {
  std::vector<double> counts;   // by gene: their sum
  std::vector<Index> activity;  // by gene: the sum of ln(1 + count) squared, in fixed point
  double cells = 0;
  double scale = 0;  // the sum of the library sizes, or of the size factors
  double log_scale = 0;
};

// Collective over the world.
CountProfile profile_counts(const AtlasView& view, const DataShape& shape, const Communicator& ranks,
                            ThreadTeam& team);

}  // namespace syncyte
