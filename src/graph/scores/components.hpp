#pragma once

#include <utility>

#include "graph/base/points.hpp"

namespace syncyte {

using Arc = std::pair<PointId, PointId>;

// Its number of vertices. The arcs are in the order of their sources.
Index largest_strong_component(std::span<const Arc> arcs, Index n_vertices);

}  // namespace syncyte
