#pragma once

#include "gene_heads.hpp"
#include "gene_layer.hpp"
#include "hidden_layer.hpp"
#include "latent_terms.hpp"

namespace syncyte::cpu {

// scVI on one block. Every thread of the team makes the same calls, each with its own worker.
class Network {
 public:
  explicit Network(const EngineSetup& setup);

  // Returns the worker's part of the loss, and delivers its part of the gradient if one is wanted.
  LossTerms run(const Worker& worker);
  // Fills the worker's cells of two [cells, n_latent] arrays.
  void encode(const Worker& worker, std::span<float> means, std::span<float> variances);

 private:
  void run_encoder(const Worker& worker);
  Posterior posterior(Index cell, Index i);
  void write_cell_features(const Worker& worker, Index cell, float* features) const;
  double draw_latent(const Worker& worker);
  void latent_backward(const Worker& worker);
  void deliver_embedding_gradient(const Worker& worker, const Matrix& embedding);

  const ParameterLayout& layout_;
  Index n_latent_;
  GeneLayer gene_layer_;
  std::vector<HiddenLayer> encoder_;
  DenseLayer latent_head_;
  std::vector<HiddenLayer> decoder_;
  GeneHeads gene_heads_;
  Activations latent_noise_;
  Activations scratch_;  // a row for each thread, as wide as the decoder's real inputs
  AlignedVector<float> embedding_gradient_;
};

}  // namespace syncyte::cpu
