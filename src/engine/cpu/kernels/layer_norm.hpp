#pragma once

#include <cmath>

#include "network/model_options.hpp"

// Layer norm on one row, compiled with the caller's instruction set. `Lanes` is the number of partial sums,
// which decides how the result is rounded.
namespace syncyte::cpu {

// What every processor's vectors hold, and so the choice outside a dispatched kernel.
inline constexpr int baseline_lanes = 4;

// Returns the factor that the backward pass needs, along with the normalised row.
template <int Lanes = baseline_lanes>
float normalize_row(float* x, Index width) {
  float sum = 0;
#pragma omp simd simdlen(Lanes) reduction(+ : sum)
  for (Index i = 0; i < width; ++i) sum += x[i];
  const float mean = sum / static_cast<float>(width);
  float squares = 0;
#pragma omp simd simdlen(Lanes) reduction(+ : squares)
  for (Index i = 0; i < width; ++i) squares += (x[i] - mean) * (x[i] - mean);
  const float inverse_deviation = 1 / std::sqrt(squares / static_cast<float>(width) + layer_norm_epsilon);
  for (Index i = 0; i < width; ++i) x[i] = (x[i] - mean) * inverse_deviation;
  return inverse_deviation;
}

// Turns `g` from the gradient of the normalised row `y` into that of the row as it was.
template <int Lanes = baseline_lanes>
void normalize_row_backward(const float* y, float inverse_deviation, Index width, float* g) {
  const float weight = 1 / static_cast<float>(width);
  float sum = 0;
  float dot = 0;
#pragma omp simd simdlen(Lanes) reduction(+ : sum, dot)
  for (Index i = 0; i < width; ++i) {
    sum += g[i];
    dot += g[i] * y[i];
  }
  for (Index i = 0; i < width; ++i) g[i] = inverse_deviation * (g[i] - weight * (sum + y[i] * dot));
}

}  // namespace syncyte::cpu
