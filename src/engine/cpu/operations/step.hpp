#pragma once

#include "engine/cpu/layers/layer_input.hpp"

namespace syncyte::cpu {

// A thread's part in one block.
struct Turn {
  const Worker& own;
  // For the weights that a block and its labelled block both pass through. It is `own` if there is no such
  // pair.
  const Worker& shared;
  // In a labelled block, the cells of the block that it goes before; otherwise 0.
  Index stands_for = 0;

  bool is_labelled() const { return stands_for > 0; }
};

// What runs one of a plan's operations. Every thread of the team makes the same calls.
class Step {
 public:
  virtual ~Step() = default;

  // Adds the thread's part of the operation's terms of the loss.
  virtual void forward(const Turn& turn, LossTerms& terms) = 0;
  virtual void backward(const Turn& /*turn*/) {}
  // Needs every thread to be through `backward` of every step.
  virtual void deliver_gradient(const Turn& /*turn*/) {}
};

// A step that writes its result straight into the input of each next map, and finds its gradient there.
class Feeder : public Step {
 public:
  virtual void feed(LayerInput& input) { nexts_.push_back(&input); }
  std::span<LayerInput* const> nexts() const { return nexts_; }

 private:
  std::vector<LayerInput*> nexts_;
};

}  // namespace syncyte::cpu
