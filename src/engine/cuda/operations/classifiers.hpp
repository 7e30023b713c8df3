#pragma once

#include "engine/cuda/operations/draws.hpp"

namespace syncyte::cuda {

// op::Classify, in a network that has no embedding. It writes the rows' reconstruction.
class FeatureClassifier final : public Step {
 public:
  FeatureClassifier(DeviceMemory& memory, const op::Classify& spec, const CellInputs& inputs,
                    Capacity capacity);

  void forward(const Turn& turn) const override;
  void sum_statistics(const Turn& turn) const override { tower_.stack.sum_statistics(turn.own); }
  void backward(const Turn& turn) const override;

 private:
  const CellInputs& inputs_;
  Tower tower_;
};

// op::OpposeBatches
class Adversary final : public Step {
 public:
  Adversary(DeviceMemory& memory, const op::OpposeBatches& spec, LatentDraw& latent, Capacity capacity);

  void forward(const Turn& turn) const override;
  void sum_statistics(const Turn& turn) const override;
  void backward(const Turn& turn) const override;

 private:
  const LatentDraw& latent_;
  int n_latent_;
  Tower tower_;
};

}  // namespace syncyte::cuda
