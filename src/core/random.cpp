#include "syncyte/core/random.hpp"

#include <cmath>
#include <numbers>

namespace syncyte {

std::uint64_t derive_key(std::uint64_t seed, Purpose purpose, Index a, Index b) {
  const RandomWords words = philox(
      {static_cast<std::uint32_t>(purpose), static_cast<std::uint32_t>(b), static_cast<std::uint32_t>(a),
       static_cast<std::uint32_t>(static_cast<std::uint64_t>(a) >> 32U)},
      seed);
  return (std::uint64_t{words[0]} << 32U) | words[1];
}

// The Box-Muller transform.
void RandomStream::fill_normal(std::span<float> out) {
  for (std::size_t i = 0; i < out.size(); i += 2) {
    const float radius = std::sqrt(-2 * std::log(uniform()));
    const float angle = 2 * std::numbers::pi_v<float> * uniform();
    out[i] = radius * std::cos(angle);
    if (i + 1 < out.size()) out[i + 1] = radius * std::sin(angle);
  }
}

float RandomStream::normal() {
  float value = 0;
  fill_normal({&value, 1});
  return value;
}

// Each unit takes 16 bits, which sets the rate to within 1e-5.
void Noise::dropout(Index cell, Index layer, float rate, std::span<float> out) const {
  RandomStream stream(key_, cell, static_cast<std::uint32_t>(2 + layer));
  const auto threshold = static_cast<std::uint32_t>(std::lrint(rate * 65536));
  const std::array<float, 2> factor{0, 1 / (1 - rate)};
  for (std::size_t first = 0; first < out.size(); first += 8) {
    const RandomWords words = stream.words();
    for (std::size_t i = 0; i < std::min<std::size_t>(8, out.size() - first); ++i) {
      const std::uint32_t draw = (words[i / 2] >> (16 * (i % 2))) & 0xFFFFU;
      out[first + i] = factor[draw >= threshold ? 1 : 0];
    }
  }
}

}  // namespace syncyte
