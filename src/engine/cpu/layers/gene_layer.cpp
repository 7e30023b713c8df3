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
                     const CountsByGene& counts)
    : matrix_(matrix), counts_(counts), log_counts_(capacity.cells * capacity.nonzeros_per_cell) {
  const AlignedVector<std::int32_t> by_cell(capacity.cells);
  for (int thread = 0; thread < capacity.threads; ++thread) {
    const Range genes = genes_of_thread(capacity.layout.data.n_genes, thread, capacity.threads);
    shares_.push_back({genes, AlignedVector<float>(counts.of(thread).values().size()), by_cell, by_cell,
                       Activations(capacity.cells, matrix_.columns),
                       std::vector<float>(divides_by_mean ? capacity.cells : 0)});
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
      const float* counts = worker.block.counts.data() + own.run_begin[i];
      float* const logarithms = log_counts_.data() + own.run_begin[i];
      const Index n = own.run_end[i] - own.run_begin[i];
      if (!own.factors.empty()) {
        const float factor = own.factors[cells.begin + i];
        std::transform(counts, counts + n, logarithms, [factor](float count) { return factor * count; });
        counts = logarithms;
      }
      log_one_plus_each(counts, logarithms, n);
    }
    for (Index panel = 0; panel < matrix_.panels(); ++panel) {
      gather_rows({cells.size(), own.run_begin.data(), own.run_end.data(), all_genes, log_counts_.data()},
                  panel_of(worker.weights, matrix_, panel), output.panel(panel).from(cells.begin), true);
    }
  }
}

void GeneLayer::forward(const Worker& worker, Activations& output) {
  const Range cells = worker.cells();
  Share& own = shares_[worker.thread];
  const Block& block = worker.block;
  for (Index cell = 0; !own.factors.empty() && cell < block.size(); ++cell) {
    const auto counts = slice(block.counts, {block.offsets[cell], block.offsets[cell + 1]});
    own.factors[cell] =
        factor_of_counts(std::reduce(counts.begin(), counts.end()), worker.layout.data.n_genes);
  }
  if (worker.team.size() == 1 || !worker.training()) {
    add_products(worker, cells, {0, worker.layout.data.n_genes}, output);
    return worker.clock.charge(Phase::gene_layer);
  }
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
  const float* values = counts.values().data();
  for (Index group = 0; !own.factors.empty() && !own.genes.empty() && group < counts.groups(); ++group) {
    const SparseRows rows = counts.rows(group, own.genes);
    const float* const factors = &own.factors[group * group_cells];
    for (Index e = rows.begin[0], end = rows.end[rows.size - 1]; e < end; ++e)
      own.log_counts[e] = factors[rows.index[e]] * rows.value[e];
    values = own.log_counts.data();
  }
  log_one_plus_each(values, own.log_counts.data(), counts.entries());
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
