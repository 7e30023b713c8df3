#pragma once

#include "core/reporter.hpp"
#include "job/run_options.hpp"

namespace syncyte {

struct AtlasOptions {
  Index cells = 10'000;
  Index genes = 2'000;
  std::optional<double> nonzeros_per_cell;  // on average; by default 14.5% of the genes, as in brain nuclei
  Index batches = 3;
  std::optional<Index> libraries;  // by default 40, or one for each batch if that is more
  Index cell_types = 20;
  Index seed = 0;
  // Types come in families of four. With lineages, the families of a lineage are related too.
  std::optional<Index> lineages;
  // The share of the cells that the rarest type has. The others' rise from it by a constant ratio.
  std::optional<double> rarest_share;
};

struct SimulateRequest {
  std::string out;
  AtlasOptions atlas;
  bool gzip = false;
  RunOptions running;
};

// Writes a simulated atlas as h5ad, in bounded memory. Collective over the world; the first rank does the
// work.
void simulate(const SimulateRequest& request, const Cluster& cluster, Reporter& reporter);

}  // namespace syncyte
