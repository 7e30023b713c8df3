#pragma once

#include <cstdint>
#include <cstring>

#include "core/portable.hpp"
#include "core/range.hpp"

// Reading a row in the count code, on the host or on a GPU.
namespace syncyte {

// A nonzero: its gene's distance from the one before, and its count.
struct CountPair {
  std::uint32_t gap = 1;
  float count = 1;
};

// Each lower byte is an entry in the table of pairs.
inline constexpr std::uint8_t whole_escape = 254;
inline constexpr std::uint8_t real_escape = 255;

// It never reads past the row's end. What it returns once `damaged` is set means nothing.
struct RowCursor {
  const std::uint8_t* bytes;
  Index size;
  Index at = 0;
  bool damaged = false;

  SYNCYTE_PORTABLE std::uint8_t byte() {
    if (at < size) return bytes[at++];
    damaged = true;
    return 0;
  }

  SYNCYTE_PORTABLE Index varint() {
    std::uint64_t result = 0;
    for (unsigned shift = 0; shift < 63; shift += 7) {
      const std::uint8_t part = byte();
      result |= std::uint64_t{part & 0x7FU} << shift;
      if (part < 0x80) return static_cast<Index>(result);
    }
    damaged = true;
    return 0;
  }

  // The gap is at most `n_genes`, or one from the table.
  SYNCYTE_PORTABLE CountPair nonzero(const CountPair* pairs, Index n_genes) {
    const std::uint8_t first = byte();
    if (first < whole_escape) return pairs[first];
    const Index gap = varint();
    if (gap < 1 || gap > n_genes) damaged = true;
    CountPair pair{damaged ? 1 : static_cast<std::uint32_t>(gap)};
    if (first == whole_escape) {
      pair.count = static_cast<float>(varint());
    } else {
      std::uint32_t bits = 0;
      for (unsigned shift = 0; shift < 32; shift += 8) bits |= std::uint32_t{byte()} << shift;
      memcpy(&pair.count, &bits, sizeof(bits));
    }
    return pair;
  }
};

}  // namespace syncyte
