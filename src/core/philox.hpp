#pragma once

#include <array>
#include <cstdint>

#include "core/portable.hpp"

namespace syncyte {

using RandomWords = std::array<std::uint32_t, 4>;

inline constexpr int philox_rounds = 10;
inline constexpr std::uint32_t philox_first_factor = 0xD2511F53U;
inline constexpr std::uint32_t philox_second_factor = 0xCD9E8D57U;
inline constexpr std::uint32_t philox_low_key_step = 0x9E3779B9U;
inline constexpr std::uint32_t philox_high_key_step = 0xBB67AE85U;

// Philox4x32-10 (Salmon et al., 2011): 128 random bits as a function of a counter and a key.
SYNCYTE_PORTABLE constexpr RandomWords philox(RandomWords counter, std::uint64_t key) {
  auto key_low = static_cast<std::uint32_t>(key);
  auto key_high = static_cast<std::uint32_t>(key >> 32U);
  for (int round = 0; round < philox_rounds; ++round) {
    const std::uint64_t first = std::uint64_t{philox_first_factor} * counter[0];
    const std::uint64_t second = std::uint64_t{philox_second_factor} * counter[2];
    counter = {
        static_cast<std::uint32_t>(second >> 32U) ^ counter[1] ^ key_low, static_cast<std::uint32_t>(second),
        static_cast<std::uint32_t>(first >> 32U) ^ counter[3] ^ key_high, static_cast<std::uint32_t>(first)};
    key_low += philox_low_key_step;
    key_high += philox_high_key_step;
  }
  return counter;
}

}  // namespace syncyte
