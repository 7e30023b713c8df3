#pragma once

#include "training/data/atlas_view.hpp"

namespace syncyte {

// Collective. Empty unless the network draws a library size.
LibraryPrior measure_library_prior(const AtlasView& view, const NetworkPlan& plan, const Communicator& ranks,
                                   ThreadTeam& team);

}  // namespace syncyte
