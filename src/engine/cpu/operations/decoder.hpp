#pragma once

#include "engine/cpu/layers/hidden_layer.hpp"
#include "engine/cpu/operations/step.hpp"

namespace syncyte::cpu {

// op::Decode
class Decoder final : public Feeder {
 public:
  Decoder(const op::Decode& spec, const Capacity& capacity) : stack_(spec.layers, capacity) {}

  LayerInput& input() { return stack_.first().input(); }

  void forward(const Turn& turn, LossTerms& /*terms*/) override {
    stack_.first().forward(turn.own);
    stack_.finish(turn.own, next());
  }
  void backward(const Turn& turn) override { stack_.backward(turn.own, next()); }
  void deliver_gradient(const Turn& turn) override { stack_.deliver_gradient(turn.own); }

 private:
  HiddenStack stack_;
};

}  // namespace syncyte::cpu
