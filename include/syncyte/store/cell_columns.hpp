#pragma once

#include "syncyte/core/registry.hpp"
#include "syncyte/parallel/shared_window.hpp"
#include "syncyte/store/data_options.hpp"

namespace syncyte {

class Dataset;

// The columns of obs that a model uses, for every cell, once on each node.
struct CellColumns {
  Registry registry;
  // By column of codes; empty where no key was given, and all cells have code 0.
  std::vector<SharedArray<std::int32_t>> codes;
  std::vector<SharedArray<float>> continuous;
  SharedArray<float> size_factors;

  Index bytes() const;
};

// Collective over the world.
CellColumns load_cell_columns(const Dataset& dataset, const DataOptions& options, const Cluster& cluster);

}  // namespace syncyte
