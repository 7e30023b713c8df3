#pragma once

#include "dense_layer.hpp"

namespace syncyte::cpu {

// The genes' part of the encoder's first layer. It goes gene by gene, so the weights stream through the cache
// once, and each thread touches only the genes that it owns.
class GeneLayer {
 public:
  explicit GeneLayer(const EngineSetup& setup);

  // Adds the product of ln(1 + counts) and the weights to the worker's own cells of `output`. Has a barrier.
  void forward(const Worker& worker, Activations& output);
  // Needs every thread to have written its cells of `output_gradient`.
  void deliver_gradient(const Worker& worker, Activations& output_gradient) const;

  // The block's counts of a thread's genes, after `forward`.
  const Transposed& counts(int thread) const { return shares_[thread].counts; }

 private:
  struct Share {
    Range genes;
    Transposed counts;
    AlignedVector<float> log_counts;
    Activations partial_sums;
  };

  Matrix matrix_;
  std::vector<Share> shares_;  // by thread
};

}  // namespace syncyte::cpu
