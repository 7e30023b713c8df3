#pragma once

#include <array>
#include <cstdint>

#include "syncyte/core/range.hpp"

namespace syncyte {

// A seeded shuffle of [0, size) that is computed, not stored, so it takes no memory at any atlas size.
// It is a Feistel network over the next power of four, applied again until the result is in range.
class Permutation {
 public:
  Permutation() : Permutation(0, 0) {}
  Permutation(Index size, std::uint64_t key);

  Index size() const { return size_; }
  Index operator()(Index position) const;
  Index inverse(Index value) const;

 private:
  std::uint64_t scramble(std::uint64_t half, std::size_t round) const;

  Index size_;
  unsigned half_bits_ = 2;
  std::uint64_t half_mask_;
  std::array<std::uint32_t, 8> round_keys_{};
};

}  // namespace syncyte
