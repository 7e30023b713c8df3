#include "engine/cpu/gene_order.hpp"

#include <bit>
#include <utility>

namespace syncyte::cpu {

GeneOrder::GeneOrder(const NetworkPlan& layout, int n_threads)
    : places_(layout.gene_places),
      scratch_(n_threads, {std::vector<float>(places_.size()),
                           std::vector<std::uint64_t>(divide_up(std::ssize(places_), 64))}) {}

void GeneOrder::sort_cell(std::span<std::int32_t> genes, std::span<float> counts, Scratch& scratch) const {
  for (std::size_t e = 0; e < genes.size(); ++e) {
    const auto place = static_cast<std::uint32_t>(places_[genes[e]]);
    scratch.counts[place] = counts[e];
    scratch.is_seen[place / 64] |= std::uint64_t{1} << (place % 64);
  }
  std::size_t e = 0;
  for (std::size_t word = 0; e < genes.size(); ++word) {
    for (std::uint64_t bits = std::exchange(scratch.is_seen[word], 0); bits != 0; bits &= bits - 1) {
      const std::size_t place = 64 * word + std::countr_zero(bits);
      genes[e] = static_cast<std::int32_t>(place);
      counts[e++] = scratch.counts[place];
    }
  }
}

void GeneOrder::apply(Block& block, ThreadTeam& team) {
  if (places_.empty()) return;
  team.share_out([&](int thread) {
    const Range cells = Range{0, block.size()}.part(thread, team.size());
    for (Index cell = cells.begin; cell < cells.end; ++cell) {
      const Range entries{block.offsets[cell], block.offsets[cell + 1]};
      sort_cell(slice(block.genes, entries), slice(block.counts, entries), scratch_[thread]);
    }
  });
}

}  // namespace syncyte::cpu
