#pragma once

#include "engine/cpu/layers/dense_stack.hpp"
#include "engine/cpu/operations/draws.hpp"

namespace syncyte::cpu {

// op::Classify
class FeatureClassifier final : public Step {
 public:
  FeatureClassifier(const op::Classify& spec, const Capacity& capacity) : stack_(spec.classifier, capacity) {}

  void forward(const Turn& turn, LossTerms& terms) override;
  void backward(const Turn& turn) override { stack_.backward(turn.own); }
  void deliver_gradient(const Turn& turn) override { stack_.deliver_gradient(turn.own); }

 private:
  DenseStack stack_;
};

// op::OpposeBatches
class Adversary final : public Step {
 public:
  Adversary(const op::OpposeBatches& spec, LatentDraw& latent, const Capacity& capacity)
      : latent_(latent), stack_(spec.classifier, capacity) {}

  void forward(const Turn& /*turn*/, LossTerms& /*terms*/) override {}
  void backward(const Turn& turn) override;
  void deliver_gradient(const Turn& turn) override { stack_.deliver_gradient(turn.own); }

 private:
  void take_pass(const Worker& worker, bool wants_own);

  LatentDraw& latent_;
  DenseStack stack_;
};

}  // namespace syncyte::cpu
