#pragma once

#include "dense_stack.hpp"

namespace syncyte::cpu {

// Turns a row of logits into the logarithms of their softmax.
void log_softmax(std::span<float> row);

// What scANVI adds to scVI: a prior of z that is a mixture over classes, and the classifier that weighs them.
// All is for the worker's own cells. `shared` is the worker for the classifier.
class ClassMixture {
 public:
  ClassMixture(const ClassParts& parts, const Capacity& capacity);

  // For the caller to fill.
  float* z(Index cell) { return classifier_.input(cell); }
  // Adds the mixture's terms of the loss. With a gradient, it also runs backwards.
  void run(const Worker& worker, const Worker& shared, LossTerms& terms);
  // The same for the cross-entropy of a labelled block that goes with a block of `n_cells`.
  LossTerms score_labels(const Worker& shared, Index n_cells);
  const float* z_gradient(Index cell) { return classifier_.input_gradient(cell); }

  DenseStack& classifier() { return classifier_; }
  // That of the other two parts. Needs every thread to be through `run`.
  void deliver_gradient(const Worker& worker);

 private:
  void choose_classes(const Worker& worker, Index cell);
  float* exponentials(const Worker& worker, DenseStack& stack, Index cell, float sign);
  void draw_u(const Worker& worker, Index cell);
  void score_cell(const Worker& worker, Index cell, LossTerms& terms);
  void u_backward(const Worker& worker, Index row);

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
