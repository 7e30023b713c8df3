#pragma once

#include "engine/cpu/kernels/panel.hpp"

// The element-wise maps between logits and the likelihood's parameters, a tile at a time. A tile is
// [cells, panel_width] and contiguous. Only its first `n_genes` columns are genes; the rest get a mean of 0.
namespace syncyte::cpu {

// Arrays that are read a vector at a time need this much room past their end.
inline constexpr Index vector_slack = 16;

// This one needs no such room, so threads can share an array. It may work in place.
void log_one_plus_each(const float* in, float* out, Index n);
void exp_each(float* values, Index n);
// For positive, normal values.
void log_each(float* values, Index n);

// theta = exp(log_theta) and inverse = 1 / (theta + epsilon), for one row. It may work in place.
void theta_row(const float* log_theta, float* theta, float* inverse);

// The first sweep of softmax: tile <- exp(tile - its row's maximum), with each row's maximum and sum.
void exponentiate_rows(float* tile, Index cells, Index n_genes, float* maxima, float* sums);

// out[c] = factors[c] * tile[c]
void scale_rows(const float* tile, const float* factors, Index cells, float* out);

// sums[c] += the sum of tile[c]
void add_row_sums(const float* tile, Index cells, float* sums);

// out[c] -= factors[c] * tile[c]
void subtract_scaled_rows(const float* tile, const float* factors, Index cells, float* out);

// tile[c] <- scales[c] * softplus(tile[c]), and `slopes` <- the derivative of its logarithm.
void softplus_rows(float* tile, const float* scales, Index cells, Index n_genes, float* slopes);

// tile <- tile * factors, element by element.
void multiply_tiles(float* tile, const float* factors, Index cells);

}  // namespace syncyte::cpu
