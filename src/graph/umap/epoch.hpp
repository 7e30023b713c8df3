#pragma once

#include "graph/base/graph.hpp"

namespace syncyte {

// Vertices move this many at a time, and each edge that pulls one is followed by five points that push it.
inline constexpr Index umap_lanes = 16;
inline constexpr Index umap_repellers = 5;
inline constexpr Index umap_block = 256;

// One epoch of UMAP's stochastic descent. An edge acts in the share of the epochs that is its weight. Each
// vertex takes its own steps, against the others as they were when the epoch began, so vertices can move in
// any order.
struct UmapEpoch {
  const Graph& graph;
  const PlanePoint* from;
  PlanePoint* to;
  // Random vertices' places, which are read in turn. There are umap_lanes * umap_repellers more than
  // `n_repellers`.
  const float* repeller_x;
  const float* repeller_y;
  Index n_repellers;
  float a;
  float b;
  float number;
  float rate;
  float repulsion;  // its weight against the attraction, which umap-learn calls gamma
};

// Moves up to umap_block vertices.
void move_block(const UmapEpoch& epoch, Range vertices, Index first_repeller);

}  // namespace syncyte
