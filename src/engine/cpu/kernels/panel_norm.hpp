#pragma once

#include "engine/cpu/kernels/panel.hpp"

// Batch norm down the columns of a tile, which is [cells, panel_width] and contiguous. Every other array has
// a value for each column.
namespace syncyte::cpu {

// The variance is over n.
void measure_columns(const float* tile, Index cells, float* means, float* variances);

// out <- (tile - means) * factors + shifts. It may work in place.
void rescale_columns(const float* tile, Index cells, const float* means, const float* factors,
                     const float* shifts, float* out);

// The sums of `gradient`, and of its products with tile - means.
void sum_column_gradients(const float* gradient, const float* tile, Index cells, const float* means,
                          float* sums, float* products);

// gradient <- factors * (gradient - offsets - (tile - means) * slopes)
void pull_back_columns(float* gradient, const float* tile, Index cells, const float* means,
                       const float* factors, const float* offsets, const float* slopes);

}  // namespace syncyte::cpu
