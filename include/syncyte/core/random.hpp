#pragma once

#include <cstdint>
#include <span>

#include "syncyte/core/philox.hpp"
#include "syncyte/core/range.hpp"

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
};

// The key for one use of a seed: `a` and `b` say which one, such as an epoch and a stratum.
std::uint64_t derive_key(std::uint64_t seed, Purpose purpose, Index a = 0, Index b = 0);

// The numbers at one place, such as a layer of a cell. They do not depend on who asks, or when.
class RandomStream {
 public:
  RandomStream(std::uint64_t key, Index place, std::uint32_t channel = 0)
      : key_(key),
        counter_{0, channel, static_cast<std::uint32_t>(place),
                 static_cast<std::uint32_t>(static_cast<std::uint64_t>(place) >> 32U)} {}

  RandomWords words() {
    const RandomWords result = philox(counter_, key_);
    ++counter_[0];
    return result;
  }

  std::uint32_t bits() {
    if (used_ == buffer_.size()) {
      buffer_ = words();
      used_ = 0;
    }
    return buffer_[used_++];
  }

  // Strictly between 0 and 1.
  float uniform() { return (static_cast<float>(bits() >> 9U) + 0.5F) * 0x1p-23F; }
  void fill_normal(std::span<float> out);
  float normal();

 private:
  std::uint64_t key_;
  RandomWords counter_;
  RandomWords buffer_{};
  std::size_t used_ = 4;
};

// All the randomness in one pass of the model over some cells. Every engine draws from here.
class Noise {
 public:
  Noise() = default;
  Noise(std::uint64_t seed, Purpose purpose, Index step) : key_(derive_key(seed, purpose, step)) {}

  // Standard normals, for z and for the latent library size.
  void latent(Index cell, std::span<float> out) const { RandomStream(key_, cell, 0).fill_normal(out); }
  float library(Index cell) const { return RandomStream(key_, cell, 1).normal(); }

  // What dropout multiplies each unit of a layer by: 0, or 1 / (1 - rate).
  void dropout(Index cell, Index layer, float rate, std::span<float> out) const;

 private:
  std::uint64_t key_ = 0;
};

}  // namespace syncyte
