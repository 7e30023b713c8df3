#pragma once

#include "graph/neighbours.hpp"
#include "graph/workers.hpp"

namespace syncyte {

struct PlanePoint {
  float x = 0;
  float y = 0;
};

// Collective; only the first rank gets the result, which does not depend on the ranks or threads. UMAP
// (McInnes, Healy and Melville, 2018), with 15 neighbours and a least distance of 0.2.
std::vector<PlanePoint> umap(const PointSet& points, std::uint64_t key, const ReportWorkers& workers);

}  // namespace syncyte
