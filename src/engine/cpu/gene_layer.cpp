#include "gene_layer.hpp"

#include <functional>

#include "sparse_products.hpp"

namespace syncyte::cpu {

GeneLayer::GeneLayer(const EngineSetup& setup) : matrix_(setup.layout.z_encoder.layers[0].linear.matrix) {
  for (int thread = 0; thread < setup.team.size(); ++thread) {
    const Range genes = genes_of_thread(setup.layout.data.n_genes, thread, setup.team.size());
    Transposed counts(setup.max_block_cells, genes.size(), setup.cells.max_nonzeros_per_cell());
    AlignedVector<float> log_counts(counts.values().size());
    shares_.push_back(
        {genes, std::move(counts), std::move(log_counts), {setup.max_block_cells, matrix_.columns}});
  }
}

void GeneLayer::forward(const Worker& worker, Activations& output) {
  Share& own = shares_[worker.thread];
  const Block& block = worker.block;
  own.counts.build(
      {block.size(), block.offsets.data(), block.offsets.data() + 1, block.genes.data(), block.counts.data()},
      own.genes);
  log_one_plus_each(own.counts.values().data(), own.log_counts.data(), own.counts.entries());

  std::fill(own.partial_sums.row(0), own.partial_sums.row(block.size()), 0.0F);
  for (Index panel = 0; panel < matrix_.panels(); ++panel) {
    for (Index group = 0; group < own.counts.groups(); ++group) {
      scatter_rows(own.counts.rows(group, own.genes).with_values(own.log_counts.data()),
                   panel_of(worker.weights, matrix_, panel, own.genes.begin),
                   own.partial_sums.panel(panel).from(group * group_cells));
    }
  }
  worker.meet(Phase::gene_layer);

  const Range cells = worker.cells();
  for (const Share& share : shares_) {
    std::transform(output.row(cells.begin), output.row(cells.end), share.partial_sums.row(cells.begin),
                   output.row(cells.begin), std::plus{});
  }
  worker.clock.charge(Phase::gene_layer);
}

void GeneLayer::deliver_gradient(const Worker& worker, Activations& output_gradient) const {
  const Share& own = shares_[worker.thread];
  deliver_products(worker, own.counts, own.log_counts.data(), own.genes, output_gradient, matrix_, 0,
                   Phase::gene_layer);
}

}  // namespace syncyte::cpu
