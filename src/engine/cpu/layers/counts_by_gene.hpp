#pragma once

#include <utility>

#include "engine/cpu/kernels/transposed.hpp"
#include "engine/cpu/layers/worker.hpp"

namespace syncyte::cpu {

// A block's counts of each thread's genes, gene by gene. The likelihood and the first layers' gradients share
// them.
class CountsByGene {
 public:
  explicit CountsByGene(const Capacity& capacity) {
    for (int thread = 0; thread < capacity.threads; ++thread) {
      const Range genes = genes_of_thread(capacity.layout.data.n_genes, thread, capacity.threads);
      shares_.push_back({genes, Transposed(capacity.cells, genes.size(), capacity.nonzeros_per_cell)});
    }
  }

  void start_block(const Worker& worker) { shares_[worker.thread].is_sorted = false; }
  // Only the first call for a block has work to do.
  void sort(const Worker& worker) {
    Share& own = shares_[worker.thread];
    if (std::exchange(own.is_sorted, true)) return;
    worker.clock.charge(Phase::hidden_layers);
    const Block& block = worker.block;
    own.counts.build({block.size(), block.offsets.data(), block.offsets.data() + 1, block.genes.data(),
                      block.counts.data()},
                     own.genes);
    worker.clock.charge(Phase::gene_layer);
  }

  const Transposed& of(int thread) const { return shares_[thread].counts; }

 private:
  struct alignas(cache_line_bytes) Share {
    Range genes;
    Transposed counts;
    bool is_sorted = false;
  };
  std::vector<Share> shares_;
};

}  // namespace syncyte::cpu
