#include "engine/cpu/kernels/sparse_products.hpp"

#include <array>
#include <bit>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/sparse_products.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engine/cpu/kernels/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace syncyte::cpu::HWY_NAMESPACE {
namespace {

// A panel's row is handled in strips that fit the registers.
constexpr Index strip_vectors = std::min<Index>(8, panel_width / lanes);
constexpr Index strip_width = strip_vectors * lanes;
// Two FMA units of latency four need eight sums in flight.
constexpr Index chains = 8 / strip_vectors;
using Strip = std::array<Vec, strip_vectors>;

// The row's address in one register. Left alone, compilers add base and offset in every load, which on
// Intel cores splits each FMA in two.
HWY_INLINE const float* row_address(ConstPanel panel, Index row) {
  const float* address = panel.row(row);
  asm("" : "+r"(address));
  return address;
}

// The rows of four entries. Loads bound these products, and that of an index costs as much as that of a
// vector, so indices are loaded in pairs.
HWY_INLINE std::array<const float*, 4> four_rows(ConstPanel panel, const std::int32_t* indices) {
  static_assert(std::endian::native == std::endian::little);
  std::array<const float*, 4> rows;
  for (Index i = 0; i < 4; i += 2) {
    std::uint64_t pair = 0;
    std::memcpy(&pair, indices + i, sizeof(pair));
    asm("" : "+r"(pair));
    rows[i] = row_address(panel, static_cast<std::uint32_t>(pair));
    rows[i + 1] = row_address(panel, static_cast<Index>(pair >> 32U));
  }
  return rows;
}

HWY_INLINE Strip load_strip(const float* from) {
  Strip strip;
  for (Index v = 0; v < strip_vectors; ++v) strip[v] = load(from + v * lanes);
  return strip;
}

HWY_INLINE void add_multiple(Strip& sum, float factor, const float* row) {
  const Vec f = splat(factor);
  for (Index v = 0; v < strip_vectors; ++v) sum[v] = hn::MulAdd(f, load(row + v * lanes), sum[v]);
}

// One part of each row. It starts at a multiple of dots_at_once.
class RowPart {
 public:
  RowPart(Index part, Index parts) : from_(part * whole / parts), to_((part + 1) * whole / parts) {}

  bool is_first() const { return from_ == 0; }
  Range of(const SparseRows& a, Index r) const {
    const Index begin = a.begin[r];
    const Index size = a.end[r] - begin;
    const auto cut = [&](Index share) { return begin + (size * share >> share_bits & -dots_at_once); };
    return {cut(from_), to_ == whole ? a.end[r] : cut(to_)};
  }

 private:
  static constexpr Index share_bits = 10;
  static constexpr Index whole = Index{1} << share_bits;

  Index from_;
  Index to_;
};

void gather_part(SparseRows a, RowPart part, ConstPanel b, Panel out, bool accumulate,
                 const Lookahead& ahead) {
  for (Index column = 0; column < panel_width; column += strip_width, b.data += strip_width) {
    for (Index r = 0; r < a.size; ++r) {
      if (column == 0 && part.is_first()) ahead.fetch(r);
      float* const target = out.row(r) + column;
      std::array<Strip, chains> sums;
      for (Strip& sum : sums) sum.fill(splat(0));
      if (accumulate) sums[0] = load_strip(target);
      auto [e, end] = part.of(a, r);
      for (; e + 4 <= end; e += 4) {
        const auto rows = four_rows(b, a.index + e);
#pragma GCC unroll 4
        for (Index i = 0; i < 4; ++i) add_multiple(sums[i % chains], a.value[e + i], rows[i]);
      }
      for (; e < end; ++e) add_multiple(sums[0], a.value[e], row_address(b, a.index[e]));
      for (Index v = 0; v < strip_vectors; ++v) {
        store(chains == 1 ? sums[0][v] : sums[0][v] + sums[chains - 1][v], target + v * lanes);
      }
    }
  }
}

void gather_rows(SparseRows a, ConstPanel b, Panel out, bool accumulate, const Lookahead& ahead) {
  for (Index part = 0; part < a.parts; ++part)
    gather_part(a, {part, a.parts}, b, out, accumulate || part > 0, ahead);
}

void scatter_rows(SparseRows a, ConstPanel b, Panel out) {
  constexpr Index rows_ahead = 16;
  for (Index column = 0; column < panel_width; column += strip_width) {
    for (Index r = 0; r < a.size; ++r) {
      if (column == 0 && r + rows_ahead < a.size) Lookahead{{b.row(r + rows_ahead)}}.fetch(0);
      const Strip row = load_strip(b.row(r) + column);
      for (Index e = a.begin[r], end = a.end[r]; e < end; ++e) {
        const Vec factor = splat(a.value[e]);
        float* const target = out.row(a.index[e]) + column;
        for (Index v = 0; v < strip_vectors; ++v)
          store(hn::MulAdd(factor, row[v], load(target + v * lanes)), target + v * lanes);
      }
    }
  }
}

// Side by side, since each is a chain of dependent operations.
HWY_INLINE std::array<Vec, 4> lanewise_dots(const Strip& left, const std::array<const float*, 4>& right) {
  std::array<Vec, 4> sums;
  for (Index i = 0; i < 4; ++i) sums[i] = left[0] * load(right[i]);
#pragma GCC unroll 8
  for (Index v = 1; v < strip_vectors; ++v) {
    for (Index i = 0; i < 4; ++i) sums[i] = hn::MulAdd(left[v], load(right[i] + v * lanes), sums[i]);
  }
  return sums;
}

// In each 128-bit block of the result, lane i is the sum of that block of the i-th argument.
HWY_INLINE Vec sum_within_blocks(Vec a, Vec b, Vec c, Vec d) {
  const hn::Repartition<double, Floats> pairs;
  const auto ab = hn::BitCast(pairs, hn::InterleaveLower(floats, a, b) + hn::InterleaveUpper(floats, a, b));
  const auto cd = hn::BitCast(pairs, hn::InterleaveLower(floats, c, d) + hn::InterleaveUpper(floats, c, d));
  return hn::BitCast(floats, hn::InterleaveLower(pairs, ab, cd)) +
         hn::BitCast(floats, hn::InterleaveUpper(pairs, ab, cd));
}

// Adds the sum of the blocks of `low` to out[0..4), and that of `high` to out[4..8).
template <class D>
HWY_INLINE void add_block_sums(D d, hn::Vec<D> low, hn::Vec<D> high, float* out) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    hn::StoreU(hn::LoadU(d, out) + low, d, out);
    hn::StoreU(hn::LoadU(d, out + 4) + high, d, out + 4);
  } else if constexpr (hn::MaxLanes(D()) == 8) {
    const auto sums = hn::ConcatUpperLower(d, high, low) + hn::ConcatLowerUpper(d, high, low);
    hn::StoreU(hn::LoadU(d, out) + sums, d, out);
  } else {
    const hn::Half<D> half;
    add_block_sums(half, hn::LowerHalf(half, low) + hn::UpperHalf(half, low),
                   hn::LowerHalf(half, high) + hn::UpperHalf(half, high), out);
  }
}

void add_dots_of_part(SparseRows a, RowPart part, ConstPanel left, ConstPanel right, float* dots,
                      const Lookahead& ahead) {
  for (Index column = 0; column < panel_width; column += strip_width, right.data += strip_width) {
    for (Index r = 0; r < a.size; ++r) {
      if (column == 0 && part.is_first()) ahead.fetch(r);
      const Strip x = load_strip(left.row(r) + column);
      const auto four_dots = [&](Index e) HWY_ATTR {
        const auto products = lanewise_dots(x, four_rows(right, a.index + e));
        return sum_within_blocks(products[0], products[1], products[2], products[3]);
      };
      auto [e, end] = part.of(a, r);
      for (; e + 4 < end; e += dots_at_once) {
        const Vec low = four_dots(e);
        add_block_sums(floats, low, four_dots(e + 4), dots + e);
      }
      if (e < end) add_block_sums(floats, four_dots(e), splat(0), dots + e);
    }
  }
}

void add_sampled_dots(SparseRows a, ConstPanel left, ConstPanel right, float* dots, const Lookahead& ahead) {
  for (Index part = 0; part < a.parts; ++part) add_dots_of_part(a, {part, a.parts}, left, right, dots, ahead);
}

}  // namespace
}  // namespace syncyte::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace syncyte::cpu {

HWY_EXPORT(gather_rows);
HWY_EXPORT(scatter_rows);
HWY_EXPORT(add_sampled_dots);

void scatter_rows(SparseRows a, ConstPanel b, Panel out) {
  HWY_DYNAMIC_DISPATCH(scatter_rows)(a, b, out);
}

void gather_rows(SparseRows a, ConstPanel b, Panel out, bool accumulate, const Lookahead& ahead) {
  HWY_DYNAMIC_DISPATCH(gather_rows)(a, b, out, accumulate, ahead);
}

void add_sampled_dots(SparseRows a, ConstPanel left, ConstPanel right, float* dots, const Lookahead& ahead) {
  HWY_DYNAMIC_DISPATCH(add_sampled_dots)(a, left, right, dots, ahead);
}

}  // namespace syncyte::cpu
#endif
