#include "engine/cpu/layers/gene_layer.hpp"

#include <algorithm>

#include "engine/cpu/kernels/links.hpp"
#include "engine/cpu/kernels/sparse_products.hpp"

namespace syncyte::cpu {
namespace {

// All cells go through this many genes before the next, so that a panel of their weights stays in the level-2
// cache.
constexpr Index run_genes = 1024;

}  // namespace

GeneLayer::GeneLayer(const Matrix& matrix, const Capacity& capacity, const CountsByGene& counts)
    : matrix_(matrix), counts_(counts), log_counts_(capacity.cells * capacity.nonzeros_per_cell) {
  const AlignedVector<std::int32_t> by_cell(capacity.cells);
  for (int thread = 0; thread < capacity.threads; ++thread) {
    const Range genes = genes_of_thread(capacity.layout.data.n_genes, thread, capacity.threads);
    shares_.push_back({genes, AlignedVector<float>(counts.of(thread).values().size()), by_cell, by_cell,
                       Activations(capacity.cells, matrix_.columns)});
  }
}

void GeneLayer::add_products(const Worker& worker, Range cells, Range genes, Activations& output) {
  Share& own = shares_[worker.thread];
  const std::int32_t* const offsets = &worker.block.offsets[cells.begin];
  const std::int32_t* const all_genes = worker.block.genes.data();
  const auto find_ends = [&](Index gene) {
    std::swap(own.run_begin, own.run_end);
    for (Index i = 0; i < cells.size(); ++i) {
      own.run_end[i] = static_cast<std::int32_t>(
          std::lower_bound(all_genes + own.run_begin[i], all_genes + offsets[i + 1], gene) - all_genes);
    }
  };
  std::copy_n(offsets, cells.size(), own.run_end.begin());
  if (genes.begin > 0) find_ends(genes.begin);
  for (Index run = 0; run < genes.pieces(run_genes); ++run) {
    find_ends(genes.piece(run, run_genes).end);
    for (Index i = 0; i < cells.size(); ++i) {
      log_one_plus_each(worker.block.counts.data() + own.run_begin[i], log_counts_.data() + own.run_begin[i],
                        own.run_end[i] - own.run_begin[i]);
    }
    for (Index panel = 0; panel < matrix_.panels(); ++panel) {
      gather_rows({cells.size(), own.run_begin.data(), own.run_end.data(), all_genes, log_counts_.data()},
                  panel_of(worker.weights, matrix_, panel), output.panel(panel).from(cells.begin), true);
    }
  }
}

void GeneLayer::forward(const Worker& worker, Activations& output) {
  const Range cells = worker.cells();
  if (worker.team.size() == 1 || !worker.training()) {
    add_products(worker, cells, {0, worker.layout.data.n_genes}, output);
    return worker.clock.charge(Phase::gene_layer);
  }
  Share& own = shares_[worker.thread];
  const Index width = matrix_.panels() * panel_width;
  for (Index cell = 0; cell < worker.block.size(); ++cell) std::fill_n(own.sums.row(cell), width, 0.0F);
  add_products(worker, worker.all_cells(), own.genes, own.sums);
  worker.meet(Phase::gene_layer);
  for (const Share& share : shares_) {
    for (Index cell = cells.begin; cell < cells.end; ++cell)
      add_row(share.sums.row(cell), width, output.row(cell));
  }
  worker.clock.charge(Phase::gene_layer);
}

void GeneLayer::deliver_gradient(const Worker& worker, Activations& output_gradient) {
  Share& own = shares_[worker.thread];
  const Transposed& counts = counts_.of(worker.thread);
  log_one_plus_each(counts.values().data(), own.log_counts.data(), counts.entries());
  const Index run_length = worker.pass.genes.empty() ? matrix_.rows : panel_width;
  for (Index run = 0; run < own.genes.pieces(run_length); ++run) {
    const Range genes = own.genes.piece(run, run_length);
    if (!worker.pass.genes.learns_from(genes.begin / panel_width)) continue;
    deliver_products(worker, counts, own.log_counts.data(), genes, output_gradient, matrix_, 0,
                     Phase::gene_layer);
  }
}

}  // namespace syncyte::cpu
