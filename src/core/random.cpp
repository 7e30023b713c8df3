#include "core/random.hpp"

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

void Noise::dropout_mask(Index cell, Index layer, float rate, std::span<std::uint8_t> kept) const {
  for (Index unit = 0; unit < std::ssize(kept); ++unit)
    kept[unit] = dropout_at(cell, layer, rate, unit) > 0 ? 1 : 0;
}

}  // namespace syncyte
