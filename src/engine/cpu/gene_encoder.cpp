#include "gene_encoder.hpp"

namespace syncyte::cpu {

void write_cell_features(const Worker& worker, Index cell, float* features) {
  const ParameterLayout& layout = worker.layout;
  const Index n_continuous = layout.data.n_continuous;
  std::copy_n(worker.block.continuous.data() + cell * n_continuous, n_continuous, features);
  if (!layout.embedding) return;
  std::copy_n(worker.weights + layout.embedding->at(worker.code(cell, batch_column), 0), embedding_width,
              features + n_continuous);
}

GeneEncoder::GeneEncoder(const Capacity& capacity)
    : options_(capacity.layout.options),
      trains_genes_(!capacity.layout.is_frozen(capacity.layout.z_encoder.layers[0].linear.matrix,
                                               {0, capacity.layout.data.n_genes})),
      gene_layer_(capacity),
      stack_(capacity.layout.z_encoder.layers, capacity),
      head_(capacity.layout.z_encoder.head, capacity.layout, capacity.cells, capacity.threads),
      features_(capacity.threads, capacity.layout.n_cell_features()) {}

void GeneEncoder::forward(const Worker& worker) {
  DenseLayer& first = stack_.first();
  float* const row = features_.row(worker.thread);
  const Range cells = worker.cells();
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    if (options_.encode_covariates) write_cell_features(worker, cell, row);
    first.input().set_values(worker, cell, row);
  }
  first.forward(worker);
  gene_layer_.forward(worker, first.output());
  stack_.finish(worker, head_.input());
  head_.forward(worker);
}

Posterior GeneEncoder::posterior(Index cell, Index i) {
  const float* const q = head_.output().row(cell);
  return {q[i], q[options_.n_latent + i], options_.var_activation};
}

void GeneEncoder::encode(const Worker& worker, std::span<float> means, std::span<float> variances) {
  forward(worker);
  const Range cells = worker.cells();
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    for (Index i = 0; i < options_.n_latent; ++i) {
      const Posterior q = posterior(cell, i);
      means[cell * options_.n_latent + i] = q.mean;
      variances[cell * options_.n_latent + i] = q.variance;
    }
  }
}

void GeneEncoder::backward(const Worker& worker) {
  head_.backward(worker);
  stack_.backward(worker, head_.input());
}

void GeneEncoder::deliver_gradient(const Worker& worker) {
  head_.deliver_gradient(worker);
  stack_.deliver_gradient(worker);
  if (trains_genes_) gene_layer_.deliver_gradient(worker, stack_.first().output_gradient());
}

}  // namespace syncyte::cpu
