#pragma once

#include "sampler/gene_sampler.hpp"
#include "training/data/count_profile.hpp"

namespace syncyte {

// What the fast schedule does besides setting the length and the rates. scvi-tools' schedule has none of it.
struct Shortcuts {
  std::optional<CountProfile> profile;  // for an informed start
  std::optional<GeneSampler> genes;
  Index classes_per_cell = 0;  // as in Pass
  std::optional<Index> most_validation_cells;

  // Sentences, each after a space.
  std::string describe() const;
};

// Collective over the world.
Shortcuts choose_shortcuts(const AtlasView& view, const ParameterLayout& layout, EngineKind engine,
                           const Communicator& ranks, ThreadTeam& team);

}  // namespace syncyte
