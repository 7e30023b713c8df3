#pragma once

#include "engine/cpu/layers/worker.hpp"

// Both normalisations work on the worker's own cells, and turn gradients around in place.
namespace syncyte::cpu {

class BatchNormalizer {
 public:
  BatchNormalizer(const BatchNorm& place, int n_threads);

  // Writes the result to `output`, and leaves `values` standardised for `backward`. Has a barrier.
  void forward(const Worker& worker, Activations& values, Activations& output);
  // Has a barrier.
  void backward(const Worker& worker, const Activations& standardized, Activations& gradient);
  // Needs every thread to be through `backward`.
  void deliver_gradient(const Worker& worker) const;

 private:
  void measure(const Worker& worker, const Activations& values);

  // A thread's values for each unit. Other threads read the partial ones, over this thread's cells.
  struct Units {
    AlignedVector<float> partial_mean, partial_squares, partial_scale_gradient, partial_shift_gradient;
    AlignedVector<float> mean, variance, inverse_deviation, scale, shift, scale_gradient, shift_gradient;
  };

  BatchNorm place_;
  Index width_;
  std::vector<Units> units_;  // by thread
};

class LayerNormalizer {
 public:
  LayerNormalizer(Index width, Index max_cells) : width_(width), inverse_deviation_(max_cells) {}

  void forward(const Worker& worker, Activations& values);
  void backward(const Worker& worker, const Activations& normalized, Activations& gradient) const;

 private:
  Index width_;
  AlignedVector<float> inverse_deviation_;  // by cell
};

}  // namespace syncyte::cpu
