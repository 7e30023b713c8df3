#pragma once

#include "engine/cpu/layers/gene_layer.hpp"
#include "engine/cpu/layers/hidden_layer.hpp"
#include "engine/cpu/operations/step.hpp"
#include "engine/latent_terms.hpp"

namespace syncyte::cpu {

// op::EncodeGenes: from a block's counts to a posterior, and back.
class GeneEncoder final : public Step {
 public:
  GeneEncoder(const op::EncodeGenes& spec, bool takes_labelled, const Capacity& capacity,
              CountsByGene& counts);

  void forward(const Turn& turn, LossTerms& /*terms*/) override { run_forward(worker_for(turn)); }
  void backward(const Turn& turn) override;
  void deliver_gradient(const Turn& turn) override;

  // A forward pass, which fills the worker's cells of two [cells, width] arrays.
  void encode(const Worker& worker, std::span<float> means, std::span<float> variances);

  Index width() const { return width_; }
  Posterior posterior(Index cell, Index i) {
    const float* const q = head_.output().row(cell);
    return {q[i], q[width_ + i], activation_};
  }
  // To be filled before `backward`: the gradients of the means, then of the variances' head.
  float* output_gradient(Index cell) { return head_.output_gradient().row(cell); }
  LayerInput& features() { return stack_.first().input(); }

 private:
  const Worker& worker_for(const Turn& turn) const { return takes_labelled_ ? turn.shared : turn.own; }
  void write_proteins(const Worker& worker, Index cell, float* inputs) const;
  void run_forward(const Worker& worker);

  Index width_;
  VarActivation activation_;
  bool takes_features_;
  bool divides_by_mean_;
  bool takes_labelled_;
  bool trains_genes_;
  GeneLayer gene_layer_;
  HiddenStack stack_;
  DenseLayer head_;
  Activations dense_;  // a row for each thread: the proteins, and then the features
};

}  // namespace syncyte::cpu
