#pragma once

#include "atlas/inputs/data_options.hpp"
#include "cells/registry.hpp"
#include "dataset/protein_store.hpp"
#include "parallel/shared_window.hpp"

namespace syncyte {

class Dataset;
class Obs;

// The columns of obs that a model uses, and its proteins, for every cell, once on each node.
struct CellColumns {
  Registry registry;
  // By column of codes; empty where no key was given, and all cells have code 0.
  std::vector<SharedArray<std::int32_t>> codes;
  std::vector<SharedArray<float>> continuous;
  SharedArray<float> size_factors;
  ProteinStore proteins;

  Index bytes() const;
  // Collective over the world, once the batches are loaded. It does nothing if the dataset has no proteins.
  void load_proteins(const Dataset& dataset, bool zeros_are_counts, const Cluster& cluster);
};

struct CellGroups {
  CategoricalColumn column;
  SharedArray<std::int32_t> codes;  // -1 for a missing value
  Index n_missing = 0;
};

enum class Missing : std::uint8_t { refused, allowed };

// Each is collective over the world. `option` is the one that gave the key, for messages.
CellGroups load_groups(const Obs& obs, const std::string& key, std::string_view option, Missing missing,
                       const Cluster& cluster);
SharedArray<float> load_numbers(const Obs& obs, const std::string& key, std::string_view option,
                                bool may_be_negative, const Cluster& cluster);
CellColumns load_cell_columns(const Dataset& dataset, const DataOptions& options, const Cluster& cluster);

// Refuses a key of `options` that names no column. It reads nothing.
void require_columns(const Obs& obs, const DataOptions& options);

}  // namespace syncyte
