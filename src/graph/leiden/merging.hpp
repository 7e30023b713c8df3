#pragma once

#include <bit>

#include "graph/base/graph.hpp"

namespace syncyte {

// Sums of weights by key, in the order in which the keys came. It is a small hash table, because an array
// over all keys for each thread would take more memory than the graph.
class WeightSums {
 public:
  struct Sum {
    PointId key;
    std::uint32_t slot;
    double weight;
  };

  // There will be no more keys than this.
  void reset(Index most_keys) {
    for (const Sum& sum : sums()) slots_[sum.slot] = -1;
    size_ = 0;
    const std::uint64_t n_slots = std::bit_ceil(std::max<std::uint64_t>(256, 2 * most_keys));
    mask_ = static_cast<std::uint32_t>(n_slots - 1);
    shift_ = 64 - std::countr_zero(n_slots);
    if (n_slots <= slots_.size()) return;
    slots_.assign(n_slots, -1);
    sums_.resize(n_slots / 2);
  }

  void add(PointId key, double weight) {
    auto slot = static_cast<std::uint32_t>((static_cast<std::uint64_t>(key) * 0x9E3779B97F4A7C15U) >> shift_);
    while (slots_[slot] >= 0 && sums_[slots_[slot]].key != key) slot = (slot + 1) & mask_;
    if (slots_[slot] >= 0) {
      sums_[slots_[slot]].weight += weight;
    } else {
      slots_[slot] = size_;
      sums_[size_++] = {key, slot, weight};
    }
  }

  std::span<const Sum> sums() const { return slice(sums_, {0, size_}); }

 private:
  std::vector<PointId> slots_;
  std::vector<Sum> sums_;
  PointId size_ = 0;
  std::uint32_t mask_ = 0;
  unsigned shift_ = 0;
};

// The graph with a vertex for each group, and no loops. `groups` are those of `group_of`, and vertices in
// none are left out.
Graph merge_vertices(const Graph& graph, std::span<const PointId> group_of, const KeyGroups& groups,
                     Crew& crew);

}  // namespace syncyte
