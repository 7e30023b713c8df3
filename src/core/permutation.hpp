#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "core/portable.hpp"
#include "core/range.hpp"

namespace syncyte {

// A seeded shuffle of [0, size) that is computed, not stored, so it takes no memory at any atlas size.
// It is a Feistel network over the next power of four, applied again until the result is in range.
class Permutation {
 public:
  Permutation() : Permutation(0, 0) {}
  Permutation(Index size, std::uint64_t key);

  SYNCYTE_PORTABLE Index size() const { return size_; }
  SYNCYTE_PORTABLE Index operator()(Index position) const {
    auto value = static_cast<std::uint64_t>(position);
    do {
      for (std::size_t round = 0; round < round_keys_.size(); ++round) {
        const std::uint64_t low = value & half_mask_;
        value = (low << half_bits_) | ((value >> half_bits_) ^ scramble(low, round));
      }
    } while (std::cmp_greater_equal(value, size_));
    return static_cast<Index>(value);
  }
  Index inverse(Index value) const;

 private:
  SYNCYTE_PORTABLE std::uint64_t scramble(std::uint64_t half, std::size_t round) const {
    std::uint64_t mixed = (half + (std::uint64_t{round_keys_[round]} << 16U) + 1) * 0x9E3779B97F4A7C15U;
    mixed = (mixed ^ (mixed >> 32U)) * 0xBF58476D1CE4E5B9U;
    return mixed >> (64 - half_bits_);
  }

  Index size_;
  unsigned half_bits_ = 2;
  std::uint64_t half_mask_;
  std::array<std::uint32_t, 8> round_keys_{};
};

}  // namespace syncyte
