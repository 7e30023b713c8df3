#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace syncyte {

// The type of every size, position and count in memory.
using Index = std::int64_t;

constexpr Index divide_up(Index n, Index divisor) {
  return (n + divisor - 1) / divisor;
}
constexpr Index round_up(Index n, Index multiple) {
  return divide_up(n, multiple) * multiple;
}

// The half-open interval [begin, end).
struct Range {
  Index begin = 0;
  Index end = 0;

  constexpr Index size() const { return end - begin; }
  constexpr bool empty() const { return end <= begin; }
  constexpr bool contains(Index i) const { return begin <= i && i < end; }

  // Part `i` of `n` parts whose sizes differ by at most one, the larger ones first.
  constexpr Range part(Index i, Index n) const {
    const Index base = size() / n;
    const Index extra = size() % n;
    const Index first = begin + i * base + std::min(i, extra);
    return {first, first + base + (i < extra ? 1 : 0)};
  }

  // The `i` for which part(i, n) contains `position`.
  constexpr Index part_holding(Index position, Index n) const {
    const Index base = size() / n;
    const Index extra = size() % n;
    const Index offset = position - begin;
    return offset < extra * (base + 1) ? offset / (base + 1) : (offset - extra) / base;
  }

  // Piece `i` when the range is cut every `length`: the last may be short, and later ones are empty.
  constexpr Range piece(Index i, Index length) const {
    return {std::min(end, begin + i * length), std::min(end, begin + (i + 1) * length)};
  }
  constexpr Index pieces(Index length) const { return divide_up(size(), length); }

  friend constexpr bool operator==(Range, Range) = default;
};

template <class Container>
constexpr auto slice(Container&& values, Range range) {
  return std::span(values).subspan(static_cast<std::size_t>(range.begin),
                                   static_cast<std::size_t>(range.size()));
}

}  // namespace syncyte
