#pragma once

#include <cmath>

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

// Layer norm on one row. The first returns the factor that the second needs, along with the normalised row.
inline float normalize_row(float* x, Index width) {
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (Index i = 0; i < width; ++i) sum += x[i];
  const float mean = sum / static_cast<float>(width);
  float squares = 0;
#pragma omp simd reduction(+ : squares)
  for (Index i = 0; i < width; ++i) squares += (x[i] - mean) * (x[i] - mean);
  const float inverse_deviation = 1 / std::sqrt(squares / static_cast<float>(width) + layer_norm_epsilon);
  for (Index i = 0; i < width; ++i) x[i] = (x[i] - mean) * inverse_deviation;
  return inverse_deviation;
}

inline void normalize_row_backward(const float* y, float inverse_deviation, Index width, float* g) {
  const float weight = 1 / static_cast<float>(width);
  float sum = 0;
  float dot = 0;
#pragma omp simd reduction(+ : sum, dot)
  for (Index i = 0; i < width; ++i) {
    sum += g[i];
    dot += g[i] * y[i];
  }
  for (Index i = 0; i < width; ++i) g[i] = inverse_deviation * (g[i] - weight * (sum + y[i] * dot));
}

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
