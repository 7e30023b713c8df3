#pragma once

#include "layers.hpp"

namespace syncyte::cuda {

// What scANVI adds: the classifier, and the prior of z as a mixture over the classes. Its passes have the
// labelled blocks too.
class ClassMixture {
 public:
  // `rows` and `blocks` do not count the labelled ones.
  ClassMixture(DeviceMemory& memory, const ParameterLayout& layout, Index rows, Index blocks);

  // Adds its terms to the rows' `reconstruction`, and replaces their KL divergence.
  void forward(const LayerPass& pass, const LatentJob& latent, float* reconstruction) const;
  // For TallyJob.
  const float* label_tallies() const { return label_tallies_.data(); }
  // In the side lane.
  void sum_statistics(const LayerPass& pass) const;
  // The gradients of its weights, and of its inputs.
  void backward(const LayerPass& pass) const;
  // Adds those of its inputs to the decoder's gradient of z, and takes the sum back to the encoder's head.
  void finish_backward(const LayerPass& pass, const LatentJob& latent) const;

 private:
  // A stack, which may have no layers, and a head.
  struct Part {
    Part(DeviceMemory& memory, const Encoder& part, Index n_latent, Index rows, Index blocks);
    SmallMap first_map(const LayerPass& pass) const { return stack.first_map(pass, input); }
    SmallMap head_map(const LayerPass& pass) const;
    // Once the head's outputs have their gradient, and then its inputs: those of all the weights.
    void backward(const LayerPass& pass) const;

    const Encoder& place;
    Stack stack;
    DeviceSignal input, output;
  };

  LayerPass class_pass(const LayerPass& pass, Groups& classes) const;
  ClassJob class_job(const LayerPass& pass, const LatentJob& latent, float* reconstruction) const;
  LatentJob u_job(const LayerPass& by_class) const;

  int n_classes_;
  int n_latent_;
  Index class_rows_;
  Part classifier_;
  Part u_encoder_;
  Part z_decoder_;
  DeviceArray<float> u_kl_, probabilities_, label_tallies_;
  DeviceArray<int>
      classes_;  // a one-hot's column and first row; then by class row its class; then those rows' Groups
};

}  // namespace syncyte::cuda
