#include "core/permutation.hpp"

#include <utility>

#include "core/random.hpp"

namespace syncyte {

Permutation::Permutation(Index size, std::uint64_t key) : size_(size) {
  while ((std::uint64_t{1} << (2 * half_bits_)) < static_cast<std::uint64_t>(size)) ++half_bits_;
  half_mask_ = (std::uint64_t{1} << half_bits_) - 1;
  RandomStream stream(key, 0);
  for (auto& round_key : round_keys_) round_key = stream.bits();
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
