#pragma once

#include "graph/leiden/leiden.hpp"
#include "training/state/run_identity.hpp"

// What `cluster` has found so far, and its checkpoint, which docs/reference/formats.md specifies.
namespace syncyte {

inline constexpr const char* graph_checkpoint_name = "graph_checkpoint.h5";

// It is whole on the first node alone.
struct GraphState {
  NeighbourLists lists;                 // k is 0 until they are found
  std::vector<Clustering> clusterings;  // of the first resolutions
};

// For one rank.
void save_graph_checkpoint(const std::filesystem::path& folder, const Identity& identity,
                           const GraphState& state);

// Collective over the crew, whose first rank reads. Empty if the folder has no checkpoint. Refuses one that
// is damaged, or is of other data or options.
GraphState restore_graph_checkpoint(const std::filesystem::path& folder, const Identity& identity,
                                    Crew& crew);

}  // namespace syncyte
