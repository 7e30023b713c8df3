#include "engine/cpu/layers/gene_layer.hpp"

#include <algorithm>
#include <numeric>

#include "engine/cpu/kernels/links.hpp"
#include "engine/cpu/kernels/sparse_products.hpp"
#include "engine/latent_terms.hpp"

namespace syncyte::cpu {
namespace {

// All cells go through this many genes before the next, so that a panel of their weights stays in the level-2
// cache.
constexpr Index run_genes = 1024;

}  // namespace

GeneLayer::GeneLayer(const Matrix& matrix, bool divides_by_mean, const Capacity& capacity,
                     CountsByGene& counts)
    : matrix_(matrix), counts_(counts), log_counts_(capacity.cells * capacity.nonzeros_per_cell) {
  const AlignedVector<std::int32_t> by_cell(capacity.cells);
  for (int thread = 0; thread < capacity.threads; ++thread) {
    const Range genes = genes_of_thread(capacity.layout.data.n_genes, thread, capacity.threads);
    shares_.push_back({genes, AlignedVector<float>(counts.of(thread).values().size()), by_cell, by_cell,
                       Activations(capacity.cells, matrix_.columns),
                       std::vector<float>(divides_by_mean ? capacity.cells : 0)});
  }
}

void GeneLayer::add_by_cell(const Worker& worker, Activations& output) {
  Share& own = shares_[worker.thread];
  const Range cells = worker.cells();
  const std::int32_t* const offsets = &worker.block.offsets[cells.begin];
  const std::int32_t* const all_genes = worker.block.genes.data();
  const float* counts = worker.block.counts.data();
  for (Index i = 0; !own.factors.empty() && i < cells.size(); ++i) {
    for (Index e = offsets[i]; e < offsets[i + 1]; ++e)
      log_counts_[e] = own.factors[cells.begin + i] * counts[e];
  }
  if (!own.factors.empty()) counts = log_counts_.data();
  log_one_plus_each(counts + offsets[0], log_counts_.data() + offsets[0], offsets[cells.size()] - offsets[0]);

  const Range genes{0, worker.layout.data.n_genes};
  std::copy_n(offsets, cells.size(), own.run_end.begin());
  for (Index run = 0; run < genes.pieces(run_genes); ++run) {
    std::swap(own.run_begin, own.run_end);
    for (Index i = 0; i < cells.size(); ++i) {
      own.run_end[i] =
          static_cast<std::int32_t>(std::lower_bound(all_genes + own.run_begin[i], all_genes + offsets[i + 1],
                                                     genes.piece(run, run_genes).end) -
                                    all_genes);
    }
    for (Index panel = 0; panel < matrix_.panels(); ++panel) {
      gather_rows({cells.size(), own.run_begin.data(), own.run_end.data(), all_genes, log_counts_.data()},
                  panel_of(worker.weights, matrix_, panel), output.panel(panel).from(cells.begin), true);
    }
  }
}

void GeneLayer::sort_logarithms(const Worker& worker) {
  counts_.sort(worker);
  Share& own = shares_[worker.thread];
  const Transposed& counts = counts_.of(worker.thread);
  const float* values = counts.values().data();
  for (Index group = 0; !own.factors.empty() && !own.genes.empty() && group < counts.groups(); ++group) {
    const SparseRows rows = counts.rows(group, own.genes);
    const float* const factors = &own.factors[group * group_cells];
    for (Index e = rows.begin[0], end = rows.end[rows.size - 1]; e < end; ++e)
      own.log_counts[e] = factors[rows.index[e]] * rows.value[e];
    values = own.log_counts.data();
  }
  log_one_plus_each(values, own.log_counts.data(), counts.entries());
}

void GeneLayer::add_by_gene(const Worker& worker, Activations& output) {
  sort_logarithms(worker);
  Share& own = shares_[worker.thread];
  const Transposed& counts = counts_.of(worker.thread);
  const Index width = matrix_.panels() * panel_width;
  for (Index cell = 0; cell < worker.block.size(); ++cell) std::fill_n(own.sums.row(cell), width, 0.0F);
  for (Index panel = 0; panel < matrix_.panels(); ++panel) {
    for (Index group = 0; group < counts.groups(); ++group) {
      scatter_rows(counts.rows(group, own.genes).with_values(own.log_counts.data()),
                   panel_of(worker.weights, matrix_, panel, own.genes.begin),
                   own.sums.panel(panel).from(group * group_cells));
    }
  }
  worker.meet(Phase::gene_layer);
  const Range cells = worker.cells();
  for (const Share& share : shares_) {
    for (Index cell = cells.begin; cell < cells.end; ++cell)
      add_row(share.sums.row(cell), width, output.row(cell));
  }
}

void GeneLayer::forward(const Worker& worker, Activations& output) {
  Share& own = shares_[worker.thread];
  const Block& block = worker.block;
  for (Index cell = 0; !own.factors.empty() && cell < block.size(); ++cell) {
    const auto counts = slice(block.counts, {block.offsets[cell], block.offsets[cell + 1]});
    own.factors[cell] =
        factor_of_counts(std::reduce(counts.begin(), counts.end()), worker.layout.data.n_genes);
  }
  worker.training() ? add_by_gene(worker, output) : add_by_cell(worker, output);
  worker.clock.charge(Phase::gene_layer);
}

void GeneLayer::deliver_gradient(const Worker& worker, Activations& output_gradient) {
  if (!worker.training()) sort_logarithms(worker);
  const Share& own = shares_[worker.thread];
  const Transposed& counts = counts_.of(worker.thread);
  const Index run_length = worker.pass.genes.empty() ? matrix_.rows : panel_width;
  for (Index run = 0; run < own.genes.pieces(run_length); ++run) {
    const Range genes = own.genes.piece(run, run_length);
    if (!worker.pass.genes.learns_from(genes.begin / panel_width)) continue;
    deliver_products(
        worker, genes, output_gradient, matrix_, 0, Phase::gene_layer,
        [&](Index group, Range some, ConstPanel gradient, Index /*columns*/, const Worker::Destination& to) {
          gather_rows(counts.rows(group, some).with_values(own.log_counts.data()), gradient, {to.rows},
                      to.holds_sums, to.ahead);
        });
  }
}

}  // namespace syncyte::cpu
