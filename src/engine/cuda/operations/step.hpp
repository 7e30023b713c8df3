#pragma once

#include "engine/cuda/operations/layers.hpp"

namespace syncyte::cuda {

// So many blocks, each of `block_rows`.
struct Capacity {
  Index block_rows;
  Index blocks;

  Index rows() const { return blocks * block_rows; }
};

struct Turn {
  const LayerPass& own;
  const LayerPass& all;  // with the labelled blocks too, if the network takes any
  bool with_gradient = false;
  float* reconstruction = nullptr;  // by row: the likelihood writes it, and later steps add to it
};

// What queues the kernels and products of one of a plan's operations.
class Step {
 public:
  virtual ~Step() = default;

  // Once the memory is allocated.
  virtual void start(const Stream& /*stream*/) const {}
  virtual void forward(const Turn& turn) const = 0;
  // Says where `forward` leaves its other terms of the loss.
  virtual void add_terms(TallyJob& /*job*/) const {}
  // In the side lane.
  virtual void sum_statistics(const Turn& /*turn*/) const {}
  virtual void backward(const Turn& turn) const = 0;
};

// A step whose result is the input of a map, and which finds its gradient beside it.
class Feeder : public Step {
 public:
  virtual Signal output() const = 0;
};

}  // namespace syncyte::cuda
