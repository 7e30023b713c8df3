#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "core/error.hpp"
#include "core/range.hpp"

namespace syncyte {

static_assert(std::endian::native == std::endian::little, "files and messages hold numbers as memory does");

using Bytes = std::vector<std::uint8_t>;
using ByteView = std::span<const std::uint8_t>;

template <class T>
ByteView bytes_of(std::span<T> values) {
  return {reinterpret_cast<const std::uint8_t*>(values.data()), values.size_bytes()};
}

template <class T>
std::span<std::uint8_t> writable_bytes_of(std::span<T> values) {
  return {reinterpret_cast<std::uint8_t*>(values.data()), values.size_bytes()};
}

// IEEE 754's binary16.
inline float from_half(std::uint16_t half) {
  const unsigned bits = half;
  const auto exponent = static_cast<int>((bits >> 10U) & 0x1FU);
  const auto fraction = static_cast<float>(bits & 0x3FFU);
  float size = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 0x1F) size = fraction == 0 ? INFINITY : NAN;
  return bits >= 0x8000U ? -size : size;
}

inline void append(Bytes& out, ByteView bytes) {
  out.insert(out.end(), bytes.begin(), bytes.end());
}

template <class T>
  requires std::is_trivially_copyable_v<T>
void append_value(Bytes& out, const T& value) {
  append(out, bytes_of(std::span(&value, 1)));
}

// Calls take(chunks) with as many whole chunks as `pending` and then `more` make, and leaves the rest in
// `pending`.
template <class Take>
void cut_into_chunks(Bytes& pending, ByteView more, Index chunk_bytes, const Take& take) {
  if (!pending.empty()) {
    const Index lacking = std::min(chunk_bytes - std::ssize(pending), std::ssize(more));
    append(pending, more.first(lacking));
    more = more.subspan(lacking);
    if (std::ssize(pending) < chunk_bytes) return;
    take(ByteView(pending));
  }
  const Index whole = std::ssize(more) / chunk_bytes * chunk_bytes;
  if (whole > 0) take(more.first(whole));
  pending.assign(more.begin() + whole, more.end());
}

// A varint is seven bits a byte, lowest first, with the top bit set on all bytes but the last.
inline constexpr Index max_varint_bytes = 9;

inline Index varint_bytes(std::uint64_t value) {
  return divide_up(static_cast<Index>(std::bit_width(value | 1U)), 7);
}

inline std::uint8_t* write_varint(std::uint8_t* out, Index value) {
  auto rest = static_cast<std::uint64_t>(value);
  for (; rest >= 0x80; rest >>= 7U) *out++ = static_cast<std::uint8_t>(rest | 0x80U);
  *out = static_cast<std::uint8_t>(rest);
  return out + 1;
}

inline void append_varint(Bytes& out, Index value) {
  const std::size_t size = out.size();
  out.resize(size + max_varint_bytes);
  out.resize(write_varint(&out[size], value) - out.data());
}

// Bytes that do not follow their format.
class MalformedBytes : public InputError {
 public:
  MalformedBytes()
      : InputError("The coded counts are damaged. If they are from a packed file, pack the data again.") {}
};

// Takes values off the front of some bytes, and never reads past their end.
class ByteReader {
 public:
  explicit ByteReader(ByteView bytes) : next_(bytes.data()), end_(next_ + bytes.size()) {}

  bool done() const { return next_ == end_; }
  const std::uint8_t* position() const { return next_; }

  std::uint8_t byte() {
    if (done()) throw MalformedBytes();
    return *next_++;
  }

  ByteView take(Index n) {
    if (n < 0 || n > end_ - next_) throw MalformedBytes();
    next_ += n;
    return {next_ - n, next_};
  }

  template <class T>
  T value() {
    T result;
    std::memcpy(&result, take(sizeof(T)).data(), sizeof(T));
    return result;
  }

  Index varint() {
    std::uint64_t result = 0;
    for (unsigned shift = 0; shift < 7 * max_varint_bytes; shift += 7) {
      const std::uint8_t part = byte();
      result |= std::uint64_t{part & 0x7FU} << shift;
      if (part < 0x80) return static_cast<Index>(result);
    }
    throw MalformedBytes();
  }

 private:
  const std::uint8_t* next_;
  const std::uint8_t* end_;
};

}  // namespace syncyte
