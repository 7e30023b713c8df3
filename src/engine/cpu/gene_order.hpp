#pragma once

#include "cells/block.hpp"
#include "network/plan.hpp"

namespace syncyte::cpu {

// Renumbers a block's genes by their places in the layout, if it has any, and keeps them rising in each cell.
class GeneOrder {
 public:
  GeneOrder(const NetworkPlan& layout, int n_threads);

  void apply(Block& block, ThreadTeam& team);

 private:
  // A thread's, by place.
  struct Scratch {
    std::vector<float> counts;
    std::vector<std::uint64_t> is_seen;  // bits, which are 0 between cells
  };

  void sort_cell(std::span<std::int32_t> genes, std::span<float> counts, Scratch& scratch) const;

  std::span<const std::int32_t> places_;
  std::vector<Scratch> scratch_;
};

}  // namespace syncyte::cpu
