#include "syncyte/core/permutation.hpp"

#include <utility>

#include "syncyte/core/random.hpp"

namespace syncyte {

Permutation::Permutation(Index size, std::uint64_t key) : size_(size) {
  while ((std::uint64_t{1} << (2 * half_bits_)) < static_cast<std::uint64_t>(size)) ++half_bits_;
  half_mask_ = (std::uint64_t{1} << half_bits_) - 1;
  RandomStream stream(key, 0);
  for (auto& round_key : round_keys_) round_key = stream.bits();
}

std::uint64_t Permutation::scramble(std::uint64_t half, std::size_t round) const {
  std::uint64_t mixed = (half + (std::uint64_t{round_keys_[round]} << 16U) + 1) * 0x9E3779B97F4A7C15U;
  mixed = (mixed ^ (mixed >> 32U)) * 0xBF58476D1CE4E5B9U;
  return mixed >> (64 - half_bits_);
}

Index Permutation::operator()(Index position) const {
  auto value = static_cast<std::uint64_t>(position);
  do {
    for (std::size_t round = 0; round < round_keys_.size(); ++round) {
      const std::uint64_t low = value & half_mask_;
      value = (low << half_bits_) | ((value >> half_bits_) ^ scramble(low, round));
    }
  } while (std::cmp_greater_equal(value, size_));
  return static_cast<Index>(value);
}

Index Permutation::inverse(Index value) const {
  auto position = static_cast<std::uint64_t>(value);
  do {
    for (std::size_t round = round_keys_.size(); round-- > 0;) {
      const std::uint64_t high = position >> half_bits_;
      position = (((position & half_mask_) ^ scramble(high, round)) << half_bits_) | high;
    }
  } while (std::cmp_greater_equal(position, size_));
  return static_cast<Index>(position);
}

}  // namespace syncyte
