#include "engine/cpu/operations/gene_encoder.hpp"

#include "engine/cpu/kernels/links.hpp"
#include "engine/cpu/operations/cell_features.hpp"

namespace syncyte::cpu {

GeneEncoder::GeneEncoder(const op::EncodeGenes& spec, bool takes_labelled, const Capacity& capacity,
                         CountsByGene& counts)
    : width_(spec.width()),
      activation_(spec.activation),
      takes_features_(spec.takes_features),
      divides_by_mean_(spec.divides_by_mean),
      takes_labelled_(takes_labelled),
      trains_genes_(!capacity.layout.is_frozen(spec.encoder.layers[0].linear.matrix,
                                               {0, capacity.layout.data.n_genes})),
      gene_layer_(spec.encoder.layers[0].linear.matrix, spec.divides_by_mean, capacity, counts),
      stack_(spec.encoder.layers, capacity),
      head_(spec.encoder.head, capacity),
      dense_(capacity.threads, spec.encoder.layers[0].linear.n_dense) {}

void GeneEncoder::write_proteins(const Worker& worker, Index cell, float* inputs) const {
  const Index n = worker.layout.data.n_proteins;
  if (n == 0) return;
  float total = 0;
  for (Index i = 0; i < n; ++i) total += inputs[i] = std::max(0.0F, worker.block.proteins[cell * n + i]);
  const float factor = divides_by_mean_ ? factor_of_counts(total, n) : 1;
  for (Index i = 0; i < n; ++i) inputs[i] *= factor;
  log_one_plus_each(inputs, inputs, n);
}

void GeneEncoder::run_forward(const Worker& worker) {
  DenseLayer& first = stack_.first();
  float* const row = dense_.row(worker.thread);
  const Range cells = worker.cells();
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    write_proteins(worker, cell, row);
    if (takes_features_) write_cell_features(worker, cell, row + worker.layout.data.n_proteins);
    first.input().set_values(worker, cell, row);
  }
  first.forward(worker);
  gene_layer_.forward(worker, first.output());
  stack_.finish(worker, head_.input());
  head_.forward(worker);
}

void GeneEncoder::encode(const Worker& worker, std::span<float> means, std::span<float> variances) {
  run_forward(worker);
  const Range cells = worker.cells();
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    for (Index i = 0; i < width_; ++i) {
      const Posterior q = posterior(cell, i);
      means[cell * width_ + i] = q.mean;
      variances[cell * width_ + i] = q.variance;
    }
  }
}

void GeneEncoder::backward(const Turn& turn) {
  const Worker& worker = worker_for(turn);
  head_.backward(worker);
  stack_.backward(worker, head_.input());
}

void GeneEncoder::deliver_gradient(const Turn& turn) {
  const Worker& worker = worker_for(turn);
  head_.deliver_gradient(worker);
  stack_.deliver_gradient(worker);
  if (trains_genes_) gene_layer_.deliver_gradient(worker, stack_.first().output_gradient());
}

}  // namespace syncyte::cpu
