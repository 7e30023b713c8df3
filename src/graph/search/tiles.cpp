#include "graph/search/tiles.hpp"

#include <bit>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "graph/search/tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace syncyte::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> floats;
constexpr hn::ScalableTag<std::int32_t> words;
constexpr hn::ScalableTag<std::int16_t> halves;
constexpr Index lanes = hn::MaxLanes(floats);
constexpr Index tile_vectors = tile_points / lanes;
// Their sums fill eight registers.
constexpr Index probes_at_once = std::max<Index>(1, 8 / tile_vectors);

HWY_NOINLINE void report_hits(const float* squares, Index first_point, Probes::Probe& probe,
                              HitTaker& taker) {
  std::uint64_t hits = 0;
  for (Index v = 0; v < tile_vectors; ++v) {
    std::array<std::uint8_t, 8> bits{};
    hn::StoreMaskBits(floats, hn::LoadU(floats, squares + v * lanes) < hn::Set(floats, probe.bound),
                      bits.data());
    hits |= std::uint64_t{lanes <= 8 ? bits[0] : bits[0] | unsigned{bits[1]} << 8U} << (v * lanes);
  }
  for (; hits != 0; hits &= hits - 1) {
    const int i = std::countr_zero(hits);
    if (squares[i] < probe.bound) taker.take(probe, first_point + i, std::max(0.0F, squares[i]));
  }
}

template <Index N>
HWY_INLINE void scan_tile(const std::int32_t* tile, Index first_point, Probes& probes, Index first,
                          HitTaker& taker) {
  const Index pairs = probes.pairs();
  const std::int32_t* const own = probes.words(first);
  std::array<std::array<hn::Vec<decltype(words)>, tile_vectors>, N> dots;
  for (auto& row : dots) row.fill(hn::Zero(words));
  for (Index pair = 0; pair < pairs; ++pair, tile += tile_points) {
#pragma GCC unroll 4
    for (Index p = 0; p < N; ++p) {
      const auto axes = hn::BitCast(halves, hn::Set(words, own[p * pairs + pair]));
#pragma GCC unroll 8
      for (Index v = 0; v < tile_vectors; ++v)
        dots[p][v] +=
            hn::WidenMulPairwiseAdd(words, axes, hn::BitCast(halves, hn::LoadU(words, tile + v * lanes)));
    }
  }
  const auto floats_at = [&](Index i) { return hn::BitCast(floats, hn::LoadU(words, tile + i)); };
  HWY_ALIGN std::array<std::array<float, tile_points>, N> squares;
  std::array<bool, N> has_hits{};
#pragma GCC unroll 4
  for (Index p = 0; p < N; ++p) {
    const Probes::Probe& probe = probes[first + p];
    auto least = hn::Set(floats, INFINITY);
#pragma GCC unroll 8
    for (Index v = 0; v < tile_vectors; ++v) {
      const auto product =
          hn::ConvertTo(floats, dots[p][v]) * floats_at(v * lanes) * hn::Set(floats, 2 * probe.scale);
      const auto square = floats_at(tile_points + v * lanes) + hn::Set(floats, probe.square) - product;
      hn::Store(square, floats, &squares[p][v * lanes]);
      least = hn::Min(least, square);
    }
    has_hits[p] = !hn::AllFalse(floats, least < hn::Set(floats, probe.bound));
  }
  for (Index p = 0; p < N; ++p) {
    if (has_hits[p]) report_hits(squares[p].data(), first_point, probes[first + p], taker);
  }
}

void scan_tiles(const std::int32_t* tiles, Index n_points, Probes& probes, HitTaker& taker) {
  const Index n = probes.size();
  for (Index point = 0; point < n_points; point += tile_points, tiles += (probes.pairs() + 2) * tile_points) {
    Index first = 0;
    for (; first + probes_at_once <= n; first += probes_at_once)
      scan_tile<probes_at_once>(tiles, point, probes, first, taker);
    for (; first < n; ++first) scan_tile<1>(tiles, point, probes, first, taker);
  }
}

}  // namespace
}  // namespace syncyte::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace syncyte {
namespace {

struct Packed {
  float square;
  float scale;
};

// Every packed vector has the same length, at which no sum of products can overflow.
Packed pack_point(const float* point, const float* centre, Index width, std::int32_t* words) {
  constexpr float length = 32'000;
  const float square = squared_distance(point, centre, width);
  const float distance = std::sqrt(square);
  const float factor = square > 1e-36F ? length / distance : 0;
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
  const auto half = [&](Index i) {
    return std::bit_cast<std::uint32_t>((point[i] - centre[i]) * factor + 0x1.8p23F) & 0xFFFFU;
  };
#pragma omp simd
  for (Index pair = 0; pair < width / 2; ++pair)
    words[pair] = static_cast<std::int32_t>(half(2 * pair) | half(2 * pair + 1) << 16U);
  if (width % 2 == 1) words[width / 2] = static_cast<std::int32_t>(half(width - 1));
  return {square, distance * (1 / length)};
}

}  // namespace

void pack_tiles(const Points& points, std::span<const PointId> which, const float* centre,
                std::int32_t* tiles) {
  const Index pairs = divide_up(points.width, 2);
  std::vector<std::int32_t> words(pairs);
  for (Index i = 0; i < round_up(std::ssize(which), tile_points); ++i) {
    const Packed packed = i < std::ssize(which)
                              ? pack_point(points[which[i]], centre, points.width, words.data())
                              : Packed{INFINITY, 0};
    std::int32_t* const column = tiles + i / tile_points * tile_words(points.width) + i % tile_points;
    for (Index pair = 0; pair < pairs; ++pair) column[pair * tile_points] = words[pair];
    column[pairs * tile_points] = std::bit_cast<std::int32_t>(packed.scale);
    column[(pairs + 1) * tile_points] = std::bit_cast<std::int32_t>(packed.square);
  }
}

void Probes::add(PointId id, const float* point, const float* centre, float bound) {
  const Index first = size() * pairs_;
  if (std::ssize(words_) < first + pairs_) words_.resize(2 * first + pairs_);
  const Packed packed = pack_point(point, centre, width_, &words_[first]);
  probes_.push_back({id, bound, packed.square, packed.scale});
}

HWY_EXPORT(scan_tiles);

void scan_tiles(const std::int32_t* tiles, Index n_points, Probes& probes, HitTaker& taker) {
  HWY_DYNAMIC_DISPATCH(scan_tiles)(tiles, n_points, probes, taker);
}

}  // namespace syncyte
#endif
