#pragma once

#include "commands/cluster/cluster.hpp"
#include "dataset/cell_columns.hpp"
#include "graph/base/points.hpp"

namespace syncyte {

// scanpy's `restrict_to`: the cells of some categories are clustered anew, and the others keep their labels.
class Restriction {
 public:
  // Collective over the world.
  Restriction(const Obs& obs, const ClusterOptions& options, const Cluster& cluster);

  bool includes(Index cell) const { return groups_.codes[cell] >= 0 && is_chosen_[groups_.codes[cell]] != 0; }
  std::uint64_t digest() const;

  // The new clusters, called "3,0" and so on, stand where the first chosen category stood.
  std::vector<Category> labels(Index n_clusters) const;
  // A cell's place among those. `cluster` counts only if the cell is included.
  std::int32_t code(Index cell, PointId cluster, Index n_clusters) const;

 private:
  CellGroups groups_;
  Bytes is_chosen_;                   // by category
  std::vector<std::int32_t> places_;  // by category: how many before it are not chosen
  Index first_chosen_ = 0;
  std::string prefix_;
};

}  // namespace syncyte
