#pragma once

#include "engine/cpu/kernels/panel.hpp"

// Batch norm, layer norm, ReLU and dropout on a tile of dense rows of any width. Arrays that are not panels
// have a value for each unit, unless they say otherwise.
namespace syncyte::cpu {

// Two sums over rows. A tile's part of each is taken in single precision, and then added to its total.
struct UnitSums {
  double* first = nullptr;
  double* second = nullptr;
  float* first_scratch = nullptr;
  float* second_scratch = nullptr;
};

// Adds the values to the first sums, and their squares to the second.
void add_moments(ConstPanel values, Index rows, Index width, const UnitSums& sums);

struct ActivationTile {
  Index rows = 0;
  Index width = 0;
  ConstPanel values;

  // Batch norm gives (value - mean) * factor + shift.
  bool has_batch_norm = false;
  const float* mean = nullptr;
  const float* factor = nullptr;
  const float* shift = nullptr;
  const float* inverse_deviation = nullptr;

  // Layer norm then gives (that - row_mean) * row_factor. These two are by row.
  bool has_layer_norm = false;
  float* row_mean = nullptr;
  float* row_factor = nullptr;

  const std::uint8_t* kept = nullptr;  // [rows, width] of 0 or 1; null without dropout
  float boost = 1;                     // what dropout multiplies the kept units by
};

// Finds layer norm's means and factors, which the next two need.
void measure_rows(const ActivationTile& tile);

// A NaN is kept, so that it reaches the loss.
void activate_rows(const ActivationTile& tile, Panel result);

// From the gradient of that result to that of batch norm's output. With batch norm, adds the gradient of its
// shift to the first sums, and that of its scale to the second.
void pull_back_activation(const ActivationTile& tile, ConstPanel incoming, Panel gradient,
                          const UnitSums& sums);

// gradient <- factor * (gradient - offsets - (values - mean) * slopes)
void pull_back_batch_norm(const ActivationTile& tile, const float* offsets, const float* slopes,
                          Panel gradient);

}  // namespace syncyte::cpu
