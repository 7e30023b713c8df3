#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace syncyte {

// A count that is whole and below `limit`, and otherwise 0. It has no branch, so a loop over it is
// vectorised: positive floats are ordered as their bits are.
inline std::int32_t small_whole(float count, std::int32_t limit) {
  const auto bits = std::min(std::bit_cast<std::int32_t>(count) & 0x7FFFFFFF,
                             std::bit_cast<std::int32_t>(static_cast<float>(limit - 1)));
  const auto whole = static_cast<std::int32_t>(std::bit_cast<float>(bits));
  return whole * static_cast<std::int32_t>(static_cast<float>(whole) == count);
}

}  // namespace syncyte
