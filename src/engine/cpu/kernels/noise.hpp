#pragma once

#include "core/random.hpp"
#include "engine/cpu/kernels/panel.hpp"

// The numbers that Noise gives for one cell, for several rows at once.
namespace syncyte::cpu {

struct NoiseRows {
  static constexpr Index capacity = 48;

  void add(const Noise& noise, Index cell) {
    keys[size] = noise.key();
    cells[size++] = cell;
  }

  Index size = 0;
  std::array<std::uint64_t, capacity> keys{};
  std::array<Index, capacity> cells{};
};

// Noise::dropout_mask, as [rows, width].
void draw_dropout(const NoiseRows& rows, Index layer, float rate, Index width, std::uint8_t* kept);

// Noise::latent, to rounding.
void draw_latents(const NoiseRows& rows, Index width, Panel out);

}  // namespace syncyte::cpu
