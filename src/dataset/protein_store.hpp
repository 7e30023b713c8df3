#pragma once

#include "cells/registry.hpp"
#include "parallel/shared_window.hpp"

namespace syncyte {

class ProteinReader;

// Every cell's proteins, once on each node: in two bytes each if all are whole numbers that fit, or else in
// four.
class ProteinStore {
 public:
  ProteinStore() = default;
  // Collective over the world. `batches` has each cell's code, or is empty if all are 0. Unless
  // `zeros_are_counts`, a protein that is zero all through a batch was not measured there, as in scvi-tools.
  ProteinStore(const ProteinReader& reader, Index n_cells, std::span<const std::int32_t> batches,
               Index n_batches, bool zeros_are_counts, const Cluster& cluster);
  // From [cells, proteins], in which what a cell lacks is `unmeasured` already.
  ProteinStore(SharedArray<float> values, Index n_proteins)
      : n_cells_(values.size() / n_proteins), n_proteins_(n_proteins), large_(std::move(values)) {}

  Index n_proteins() const { return n_proteins_; }
  Index bytes() const { return small_.bytes() + large_.bytes(); }
  std::uint64_t digest() const { return digest_; }
  // Whether some cell lacks some protein.
  bool has_gaps() const { return has_gaps_; }

  // `unmeasured` for those that it lacks.
  void read(Index cell, std::span<float> out) const {
    for (Index p = 0, i = cell * n_proteins_; p < n_proteins_; ++p, ++i)
      out[p] = small_.size() == 0              ? large_[i]
               : small_[i] == small_unmeasured ? unmeasured
                                               : static_cast<float>(small_[i]);
  }

  // Marks what these cells have as measured, with a row for each of their batches.
  void register_in(ProteinRegistry& registry) const;

 private:
  static constexpr std::uint16_t small_unmeasured = 0xFFFF;

  bool fill(const ProteinReader& reader, std::span<const std::int32_t> batches, const Cluster& cluster);
  void put(Index place, float value) const;
  void settle_gaps(std::span<const std::int32_t> batches, bool zeros_are_counts, const Cluster& cluster);

  Index n_cells_ = 0;
  Index n_proteins_ = 0;
  SharedArray<std::uint16_t> small_;
  SharedArray<float> large_;
  std::vector<std::uint8_t> seen_;  // [batches, proteins]: which kinds of value
  std::vector<std::uint8_t> measured_;
  std::uint64_t digest_ = 0;
  bool has_gaps_ = false;
};

}  // namespace syncyte
