#pragma once

#include "class_mixture.hpp"
#include "gene_encoder.hpp"
#include "gene_heads.hpp"

namespace syncyte::cpu {

// scVI or scANVI on one block. Every thread of the team makes the same calls, each with its own worker.
class Network {
 public:
  explicit Network(const Capacity& capacity);

  // Returns the worker's part of the loss, and delivers its part of the gradient if one is wanted.
  LossTerms run(const Worker& worker, bool follows_labelled);
  // The same for the labelled block that goes before a block of `n_cells`.
  LossTerms run_labelled(const Worker& worker, Index n_cells);

  GeneEncoder& encoder() { return encoder_; }

 private:
  void draw_latent(const Worker& worker, LossTerms& terms);
  void latent_backward(const Worker& worker);
  void deliver_embedding_gradient(const Worker& worker, const Matrix& embedding);

  const ParameterLayout& layout_;
  Index n_latent_;
  GeneEncoder encoder_;
  HiddenStack decoder_;
  GeneHeads gene_heads_;
  std::optional<ClassMixture> mixture_;
  Activations latent_noise_;
  Activations scratch_;  // a row for each thread, as wide as the decoder's real inputs
  AlignedVector<float> embedding_gradient_;
};

}  // namespace syncyte::cpu
