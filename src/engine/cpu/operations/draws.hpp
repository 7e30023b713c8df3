#pragma once

#include "engine/cpu/operations/gene_encoder.hpp"

// Draws from posteriors, for the worker's own cells.
namespace syncyte::cpu {

// op::DrawLatent. In a labelled block, z is the posterior's mean and is not passed on.
class LatentDraw final : public Feeder {
 public:
  LatentDraw(const op::DrawLatent& spec, GeneEncoder& encoder, const Capacity& capacity);

  // Adds the KL divergence, or with another prior ln q(z | x).
  void forward(const Turn& turn, LossTerms& terms) override;
  void backward(const Turn& turn) override;

  Index width() const { return width_; }
  const float* z(Index cell) const { return values_.row(cell); }
  void pass_on_to(LayerInput& head) const { head.pass_on(values_, n_values_); }
  // The gradient of z from all but the maps that it feeds, to be added up before `backward`. It starts at
  // zero.
  float* side_gradient(Index cell) { return side_gradient_.row(cell); }

 private:
  GeneEncoder& encoder_;
  Index width_;
  Index n_values_;
  bool has_standard_prior_;
  Activations noise_;
  Activations values_;  // z, then the features
  Activations side_gradient_;
};

// op::DrawLibrary
class LibraryDraw final : public Step {
 public:
  LibraryDraw(const op::DrawLibrary& spec, GeneEncoder& encoder, const LibraryPrior& prior,
              const Capacity& capacity);

  void forward(const Turn& turn, LossTerms& terms) override;
  void backward(const Turn& turn) override;

  // By cell. The second is to be filled before `backward`, with the gradients of the sizes' logarithms.
  const float* sizes() const { return sizes_.data(); }
  float* log_gradients() { return log_gradients_.data(); }

 private:
  Normal prior_of(const Worker& worker, Index cell) const;

  GeneEncoder& encoder_;
  const LibraryPrior& prior_;
  bool has_kl_weight_;
  AlignedVector<float> noise_, sizes_, log_gradients_;
};

}  // namespace syncyte::cpu
