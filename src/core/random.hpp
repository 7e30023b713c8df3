#pragma once

#include <cmath>
#include <cstdint>
#include <span>

#include "core/philox.hpp"
#include "core/range.hpp"

namespace syncyte {

// What random numbers are for. The values are part of what a seed means, so new ones go at the end.
enum class Purpose : std::uint8_t {
  initial_weights,
  split,
  epoch_order,
  training,
  validation,
  settling,
  embedding,
  simulation,
  labelled_order,
  expression,
  gene_sampling,
  protein_prior,
  doublets,
  subsample,
};

// The key for one use of a seed: `a` and `b` say which one, such as an epoch and a stratum.
std::uint64_t derive_key(std::uint64_t seed, Purpose purpose, Index a = 0, Index b = 0);

// The `number`-th four words of a channel at one place, such as a layer of a cell.
SYNCYTE_PORTABLE constexpr RandomWords words_at(std::uint64_t key, Index place, std::uint32_t channel,
                                                Index number) {
  return philox({static_cast<std::uint32_t>(number), channel, static_cast<std::uint32_t>(place),
                 static_cast<std::uint32_t>(static_cast<std::uint64_t>(place) >> 32U)},
                key);
}

// Strictly between 0 and 1.
SYNCYTE_PORTABLE constexpr float uniform_from(std::uint32_t bits) {
  return (static_cast<float>(bits >> 9U) + 0.5F) * 0x1p-23F;
}

// The Box-Muller transform: two words give two independent standard normals.
class NormalPair {
 public:
  SYNCYTE_PORTABLE NormalPair(std::uint32_t a, std::uint32_t b)
      : radius_(sqrtf(-2 * logf(uniform_from(a)))), angle_(6.28318530717958647692F * uniform_from(b)) {}
  SYNCYTE_PORTABLE float first() const { return radius_ * cosf(angle_); }
  SYNCYTE_PORTABLE float second() const { return radius_ * sinf(angle_); }

 private:
  float radius_;
  float angle_;
};

// The numbers at one place, in turn. They do not depend on who asks, or when.
class RandomStream {
 public:
  RandomStream(std::uint64_t key, Index place, std::uint32_t channel = 0)
      : key_(key), place_(place), channel_(channel) {}

  RandomWords words() { return words_at(key_, place_, channel_, drawn_++); }

  std::uint32_t bits() {
    if (used_ == buffer_.size()) {
      buffer_ = words();
      used_ = 0;
    }
    return buffer_[used_++];
  }

  float uniform() { return uniform_from(bits()); }
  void fill_normal(std::span<float> out);
  float normal();

 private:
  std::uint64_t key_;
  Index place_;
  std::uint32_t channel_;
  Index drawn_ = 0;
  RandomWords buffer_{};
  std::size_t used_ = 4;
};

// All the randomness in one pass of the model over some cells. Every engine draws from here: a row at a time
// on the host, and with the `_at` functions, which give the same numbers, an element at a time on a GPU.
class Noise {
 public:
  Noise() = default;
  Noise(std::uint64_t seed, Purpose purpose, Index step) : key_(derive_key(seed, purpose, step)) {}

  // That of scANVI's parts which are repeated for each class: its `latent` is for u.
  SYNCYTE_PORTABLE Noise of_class(Index c) const {
    Noise other = *this;
    other.key_ += static_cast<std::uint64_t>(c + 1) * 0x9E3779B97F4A7C15U;
    return other;
  }

  // Standard normals, for z and for the latent library size.
  void latent(Index cell, std::span<float> out) const { RandomStream(key_, cell, 0).fill_normal(out); }
  SYNCYTE_PORTABLE float latent_at(Index cell, Index i) const { return normal_at(cell, 0, i); }
  SYNCYTE_PORTABLE float library(Index cell) const { return normal_at(cell, 1, 0); }
  // Likewise, for the background of each protein.
  void background(Index cell, std::span<float> out) const {
    RandomStream(key_, cell, background_channel).fill_normal(out);
  }
  SYNCYTE_PORTABLE float background_at(Index cell, Index i) const {
    return normal_at(cell, background_channel, i);
  }
  // Between 0 and 1: it picks the one that stands for a cell's unlikely classes.
  float class_draw(Index cell) const { return uniform_from(words_at(key_, cell, 1, 1)[0]); }

  // What dropout multiplies each unit of a layer by: 0, or 1 / (1 - rate).
  void dropout(Index cell, Index layer, float rate, std::span<float> out) const;
  // The same as 0 or 1.
  void dropout_mask(Index cell, Index layer, float rate, std::span<std::uint8_t> kept) const;
  SYNCYTE_PORTABLE float dropout_at(Index cell, Index layer, float rate, Index unit) const {
    return dropout_from(cell, layer, rate, unit - unit % 4)[unit % 4];
  }
  // For four units, from a multiple of four.
  SYNCYTE_PORTABLE std::array<float, 4> dropout_from(Index cell, Index layer, float rate, Index unit) const {
    const RandomWords words = dropout_words(cell, layer, unit);
    const std::uint32_t low = (unit & 4) == 0 ? words[0] : words[2];
    const std::uint32_t high = (unit & 4) == 0 ? words[1] : words[3];
    std::array<float, 4> factors{};
    for (int i = 0; i < 4; ++i)
      factors[i] = is_kept(i < 2 ? low : high, i, dropout_threshold(rate)) ? 1 / (1 - rate) : 0;
    return factors;
  }

  // For kernels that draw for many cells at once. Each unit takes 16 bits, which sets the rate to within
  // 1e-5.
  std::uint64_t key() const { return key_; }
  SYNCYTE_PORTABLE static std::uint32_t dropout_channel(Index layer) {
    return static_cast<std::uint32_t>(2 + layer);
  }
  SYNCYTE_PORTABLE static std::uint32_t dropout_threshold(float rate) {
    return static_cast<std::uint32_t>(lrintf(rate * 65536));
  }

 private:
  // Those from 2 on are the layers'.
  static constexpr std::uint32_t background_channel = 0xFFFFFFFFU;

  SYNCYTE_PORTABLE float normal_at(Index cell, std::uint32_t channel, Index i) const {
    const RandomWords words = words_at(key_, cell, channel, i / 4);
    const NormalPair pair((i & 2) == 0 ? words[0] : words[2], (i & 2) == 0 ? words[1] : words[3]);
    return (i & 1) == 0 ? pair.first() : pair.second();
  }

  SYNCYTE_PORTABLE RandomWords dropout_words(Index cell, Index layer, Index unit) const {
    return words_at(key_, cell, dropout_channel(layer), unit / 8);
  }
  SYNCYTE_PORTABLE static bool is_kept(std::uint32_t word, Index unit, std::uint32_t threshold) {
    return ((word >> (16 * (unit & 1))) & 0xFFFFU) >= threshold;
  }

  std::uint64_t key_ = 0;
};

}  // namespace syncyte
