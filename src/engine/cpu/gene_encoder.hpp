#pragma once

#include "gene_layer.hpp"
#include "hidden_layer.hpp"
#include "latent_terms.hpp"

namespace syncyte::cpu {

// Writes the real inputs that describe a cell: its continuous covariates, then its batch's embedding.
void write_cell_features(const Worker& worker, Index cell, float* features);

// From a block's counts to q(z | x), and back.
class GeneEncoder {
 public:
  explicit GeneEncoder(const Capacity& capacity);

  void forward(const Worker& worker);
  Posterior posterior(Index cell, Index i);
  // `forward`, which then fills the worker's cells of two [cells, n_latent] arrays.
  void encode(const Worker& worker, std::span<float> means, std::span<float> variances);

  const Transposed& sort_by_gene(const Worker& worker) { return gene_layer_.sort_by_gene(worker); }
  // For the caller to fill before `backward`: the gradients of the means, then of the variances' head.
  float* output_gradient(Index cell) { return head_.output_gradient().row(cell); }
  void backward(const Worker& worker);
  LayerInput& features() { return stack_.first().input(); }
  bool trains_genes() const { return trains_genes_; }
  // Needs every thread to be through `backward`, and if trains_genes(), this one through `sort_by_gene`.
  void deliver_gradient(const Worker& worker);

 private:
  const ModelOptions& options_;
  bool trains_genes_;
  GeneLayer gene_layer_;
  HiddenStack stack_;
  DenseLayer head_;
  Activations features_;  // a row for each thread
};

}  // namespace syncyte::cpu
