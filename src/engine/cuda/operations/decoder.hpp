#pragma once

#include "engine/cuda/operations/draws.hpp"

namespace syncyte::cuda {

// op::Decode. The draw's kernels take its first map, in both directions.
class Decoder final : public Feeder {
 public:
  Decoder(DeviceMemory& memory, const op::Decode& spec, LatentDraw& latent, Capacity capacity)
      : latent_(latent), stack_(memory, spec.layers, capacity.rows(), capacity.blocks) {
    latent.feed(stack_);
  }

  Signal output() const override { return stack_.output(); }
  void forward(const Turn& turn) const override { stack_.forward(turn.own); }
  void sum_statistics(const Turn& turn) const override { stack_.sum_statistics(turn.own); }
  void backward(const Turn& turn) const override { stack_.backward(turn.own, latent_.output().values); }

 private:
  const LatentDraw& latent_;
  Stack stack_;
};

// op::Decode where it passes its input on. Several of them may share one draw.
class PassingDecoder final : public Feeder {
 public:
  PassingDecoder(DeviceMemory& memory, const op::Decode& spec, LatentDraw& latent, Capacity capacity);

  Signal output() const override { return joined_; }
  void forward(const Turn& turn) const override;
  void sum_statistics(const Turn& turn) const override { stack_.sum_statistics(turn.own); }
  void backward(const Turn& turn) const override;

 private:
  SmallMap first_map(const LayerPass& pass) const {
    return stack_.first_map(pass, {latent_.output().values, input_gradient_});
  }

  const LatentDraw& latent_;
  int width_;  // of the stack
  Stack stack_;
  DeviceSignal joined_;
  DeviceGrid input_gradient_;  // through the stack
};

}  // namespace syncyte::cuda
