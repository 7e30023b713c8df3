#pragma once

#include "engine/cpu/operations/draws.hpp"

namespace syncyte::cpu {

// op::Decode. It feeds one map.
class Decoder final : public Feeder {
 public:
  Decoder(const op::Decode& spec, LatentDraw& latent, const Capacity& capacity)
      : latent_(latent), passes_input_on_(spec.passes_input_on), stack_(spec.layers, capacity) {}

  LayerInput& input() { return stack_.first().input(); }

  void feed(LayerInput& head) override {
    Feeder::feed(head);
    if (passes_input_on_) latent_.pass_on_to(head);
  }
  void forward(const Turn& turn, LossTerms& /*terms*/) override {
    stack_.first().forward(turn.own);
    stack_.finish(turn.own, *nexts()[0]);
  }
  void backward(const Turn& turn) override {
    LayerInput& head = *nexts()[0];
    stack_.backward(turn.own, head);
    for (Index cell = turn.own.cells().begin; passes_input_on_ && cell < turn.own.cells().end; ++cell)
      add_row(head.passed_gradient(cell), latent_.width(), latent_.side_gradient(cell));
  }
  void deliver_gradient(const Turn& turn) override { stack_.deliver_gradient(turn.own); }

 private:
  LatentDraw& latent_;
  bool passes_input_on_;
  HiddenStack stack_;
};

}  // namespace syncyte::cpu
