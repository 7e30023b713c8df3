#pragma once

#include "engine/cuda/operations/draws.hpp"

namespace syncyte::cuda {

// op::MixClasses. It adds its terms to the rows' reconstruction, and replaces their KL divergence.
class ClassMixture final : public Step, public LatentDraw::Prior {
 public:
  // `capacity` does not count the labelled blocks.
  ClassMixture(DeviceMemory& memory, const ClassParts& parts, LatentDraw& latent, Capacity capacity);

  void forward(const Turn& turn) const override;
  void add_terms(TallyJob& job) const override { job.label_tallies = label_tallies_.data(); }
  void sum_statistics(const Turn& turn) const override;
  // The gradients of its weights, and of its inputs.
  void backward(const Turn& turn) const override;
  void finish_backward(const LayerPass& pass, const LatentJob& latent) const override;

 private:
  LayerPass class_pass(const LayerPass& pass, Groups& classes) const;
  ClassJob class_job(const LayerPass& pass, const LatentJob& latent, float* reconstruction) const;
  LatentJob u_job(const LayerPass& by_class) const;

  const LatentDraw& latent_;
  int n_classes_;
  int n_latent_;
  Index class_rows_;
  Tower classifier_;
  Tower u_encoder_;
  Tower z_decoder_;
  DeviceArray<float> u_kl_, probabilities_, label_tallies_;
  DeviceArray<int>
      classes_;  // a one-hot's column and first row; then by class row its class; then those rows' Groups
};

}  // namespace syncyte::cuda
