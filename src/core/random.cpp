#include "core/random.hpp"

#include <cstring>

namespace syncyte {

std::uint64_t derive_key(std::uint64_t seed, Purpose purpose, Index a, Index b) {
  const RandomWords words = philox(
      {static_cast<std::uint32_t>(purpose), static_cast<std::uint32_t>(b), static_cast<std::uint32_t>(a),
       static_cast<std::uint32_t>(static_cast<std::uint64_t>(a) >> 32U)},
      seed);
  return (std::uint64_t{words[0]} << 32U) | words[1];
}

void RandomStream::fill_normal(std::span<float> out) {
  for (std::size_t i = 0; i < out.size(); i += 2) {
    const std::uint32_t first = bits();
    const NormalPair pair(first, bits());
    out[i] = pair.first();
    if (i + 1 < out.size()) out[i + 1] = pair.second();
  }
}

float RandomStream::normal() {
  float value = 0;
  fill_normal({&value, 1});
  return value;
}

void Noise::dropout(Index cell, Index layer, float rate, std::span<float> out) const {
  const std::uint32_t threshold = dropout_threshold(rate);
  const std::array<float, 2> factor{0, 1 / (1 - rate)};
  for (Index first = 0; first < std::ssize(out); first += 8) {
    const RandomWords words = dropout_words(cell, layer, first);
    for (Index i = 0; i < std::min<Index>(8, std::ssize(out) - first); ++i)
      out[first + i] = factor[is_kept(words[i / 2], i, threshold) ? 1 : 0];
  }
}

// The words come first, so that the comparisons are one loop, which the compiler turns into vectors.
void Noise::dropout_mask(Index cell, Index layer, float rate, std::span<std::uint8_t> kept) const {
  constexpr Index run_units = 128;
  const auto threshold = static_cast<std::uint16_t>(dropout_threshold(rate));
  std::array<std::uint16_t, run_units> draws{};
  for (Index first = 0; first < std::ssize(kept); first += run_units) {
    const Index n = std::min(run_units, std::ssize(kept) - first);
    for (Index i = 0; i < n; i += 8) {
      const RandomWords words = dropout_words(cell, layer, first + i);
      std::memcpy(&draws[i], words.data(), sizeof(words));
    }
    for (Index i = 0; i < n; ++i) kept[first + i] = draws[i] >= threshold ? 1 : 0;
  }
}

}  // namespace syncyte
