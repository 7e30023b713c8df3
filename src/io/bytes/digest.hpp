#pragma once

#include <string>
#include <string_view>

#include "io/bytes/files.hpp"

namespace syncyte {

// A digest of a sequence of things, which tells one that was changed by accident. Files store its values, so
// the arithmetic must stay as docs/reference/formats.md gives it.
class Digest {
 public:
  Digest& add(std::uint64_t number) {
    // The mixing function of SplitMix64.
    state_ = (state_ ^ number) + 0x9E3779B97F4A7C15;
    state_ = (state_ ^ (state_ >> 30U)) * 0xBF58476D1CE4E5B9;
    state_ = (state_ ^ (state_ >> 27U)) * 0x94D049BB133111EB;
    state_ ^= state_ >> 31U;
    return *this;
  }
  template <class T>
  Digest& add(std::span<T> values) {
    return add(values.size_bytes() << 32U | crc32(bytes_of(values)));
  }
  Digest& add(std::string_view text) { return add(std::span(text)); }

  std::uint64_t value() const { return state_; }

 private:
  std::uint64_t state_ = 0;
};

inline std::string in_hex(std::uint64_t digest) {
  return fmt::format("{:016x}", digest);
}

}  // namespace syncyte
