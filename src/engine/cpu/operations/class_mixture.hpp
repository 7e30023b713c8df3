#pragma once

#include "engine/cpu/layers/dense_stack.hpp"
#include "engine/cpu/operations/draws.hpp"

namespace syncyte::cpu {

// Turns a row of logits into the logarithms of their softmax.
void log_softmax(std::span<float> row);

// op::MixClasses, for the worker's own cells. In a labelled block it has only the classifier's cross-entropy.
class ClassMixture final : public Step {
 public:
  ClassMixture(const ClassParts& parts, LatentDraw& latent, const Capacity& capacity);

  void forward(const Turn& turn, LossTerms& terms) override;
  void backward(const Turn& turn) override;
  void deliver_gradient(const Turn& turn) override;

 private:
  void score_labels(const Worker& shared, Index n_cells, LossTerms& terms);
  void choose_classes(const Worker& worker, Index cell);
  float* exponentials(const Worker& worker, DenseStack& stack, Index cell, float sign);
  void draw_u(const Worker& worker, Index cell);
  void score_cell(const Worker& worker, Index cell, LossTerms& terms);
  void u_backward(const Worker& worker, Index row);

  LatentDraw& latent_;
  Index n_latent_;
  Index n_classes_;
  // A row is a cell and one of the classes that the pass takes of it.
  std::vector<std::int32_t> classes_;
  DenseStack classifier_;
  DenseStack u_encoder_;
  DenseStack z_decoder_;
  DenseRows u_noise_;
  AlignedVector<float> u_divergence_, probability_, loss_;  // by row
  DenseRows direct_gradient_;  // by cell: that of z as the argument of p(z | u, class)
  DenseRows scratch_;          // by thread: a cell's [classes, latent]
};

}  // namespace syncyte::cpu
