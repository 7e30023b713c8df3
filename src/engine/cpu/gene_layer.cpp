#include "gene_layer.hpp"

#include <algorithm>

#include "links.hpp"
#include "sparse_products.hpp"

namespace syncyte::cpu {
namespace {

// All cells go through this many genes before the next, so that a panel of their weights stays in the level-2
// cache.
constexpr Index run_genes = 1024;

}  // namespace

GeneLayer::GeneLayer(const Capacity& capacity)
    : matrix_(capacity.layout.z_encoder.layers[0].linear.matrix),
      log_counts_(capacity.cells * capacity.nonzeros_per_cell) {
  const AlignedVector<std::int32_t> by_cell(capacity.cells);
  for (int thread = 0; thread < capacity.threads; ++thread) {
    const Range genes = genes_of_thread(capacity.layout.data.n_genes, thread, capacity.threads);
    Transposed counts(capacity.cells, genes.size(), capacity.nonzeros_per_cell);
    AlignedVector<float> log_counts(counts.values().size());
    shares_.push_back({genes, std::move(counts), std::move(log_counts), by_cell, by_cell});
  }
}

void GeneLayer::forward(const Worker& worker, Activations& output) {
  Share& own = shares_[worker.thread];
  const Range cells = worker.cells();
  const std::int32_t* const offsets = &worker.block.offsets[cells.begin];
  const std::int32_t* const genes = worker.block.genes.data();
  log_one_plus_each(worker.block.counts.data() + offsets[0], log_counts_.data() + offsets[0],
                    offsets[cells.size()] - offsets[0]);

  std::copy_n(offsets, cells.size(), own.run_end.begin());
  for (Index first = 0; first < worker.layout.data.n_genes; first += run_genes) {
    std::swap(own.run_begin, own.run_end);
    for (Index i = 0; i < cells.size(); ++i) {
      own.run_end[i] = static_cast<std::int32_t>(
          std::lower_bound(genes + own.run_begin[i], genes + offsets[i + 1], first + run_genes) - genes);
    }
    for (Index panel = 0; panel < matrix_.panels(); ++panel) {
      gather_rows({cells.size(), own.run_begin.data(), own.run_end.data(), genes, log_counts_.data()},
                  panel_of(worker.weights, matrix_, panel), output.panel(panel).from(cells.begin), true);
    }
  }
  worker.clock.charge(Phase::gene_layer);
}

const Transposed& GeneLayer::sort_by_gene(const Worker& worker) {
  worker.clock.charge(Phase::hidden_layers);
  Share& own = shares_[worker.thread];
  const Block& block = worker.block;
  own.counts.build(
      {block.size(), block.offsets.data(), block.offsets.data() + 1, block.genes.data(), block.counts.data()},
      own.genes);
  worker.clock.charge(Phase::gene_layer);
  return own.counts;
}

void GeneLayer::deliver_gradient(const Worker& worker, Activations& output_gradient) {
  Share& own = shares_[worker.thread];
  log_one_plus_each(own.counts.values().data(), own.log_counts.data(), own.counts.entries());
  deliver_products(worker, own.counts, own.log_counts.data(), own.genes, output_gradient, matrix_, 0,
                   Phase::gene_layer);
}

}  // namespace syncyte::cpu
