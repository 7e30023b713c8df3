#include "engine/cpu/kernels/noise.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/noise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <hwy/contrib/math/math-inl.h>

#include "engine/cpu/kernels/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace syncyte::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToUnsigned<Floats> words;
using Words = hn::Vec<decltype(words)>;

template <class Number>
HWY_INLINE Words low_word(Number number) {
  return hn::Set(words, static_cast<std::uint32_t>(number));
}
template <class Number>
HWY_INLINE Words high_word(Number number) {
  return low_word(static_cast<std::uint64_t>(number) >> 32U);
}

// `philox` in each lane.
HWY_INLINE std::array<Words, 4> philox_lanes(std::array<Words, 4> counter, Words key_low, Words key_high) {
  const Words first = low_word(philox_first_factor);
  const Words second = low_word(philox_second_factor);
#pragma GCC unroll 10
  for (int round = 0; round < philox_rounds; ++round) {
    counter = {hn::Xor3(hn::MulHigh(second, counter[2]), counter[1], key_low), second * counter[2],
               hn::Xor3(hn::MulHigh(first, counter[0]), counter[3], key_high), first * counter[0]};
    key_low += low_word(philox_low_key_step);
    key_high += low_word(philox_high_key_step);
  }
  return counter;
}

// A lane makes the draws of eight units.
void draw_dropout(const NoiseRows& rows, Index layer, float rate, Index width, std::uint8_t* kept) {
  const auto threshold = static_cast<std::uint16_t>(Noise::dropout_threshold(rate));
  HWY_ALIGN std::array<std::array<std::uint16_t, 8 * lanes>, NoiseRows::capacity> draws;
  for (Index first = 0; first < width; first += 8 * lanes) {
    for (Index r = 0; r < rows.size; ++r) {
      const auto [a, b, c, d] =
          philox_lanes({hn::Iota(words, first / 8), low_word(Noise::dropout_channel(layer)),
                        low_word(rows.cells[r]), high_word(rows.cells[r])},
                       low_word(rows.keys[r]), high_word(rows.keys[r]));
      hn::StoreInterleaved4(a, b, c, d, words, reinterpret_cast<std::uint32_t*>(draws[r].data()));
    }
    const Index n = std::min(8 * lanes, width - first);
    for (Index r = 0; r < rows.size; ++r) {
      std::uint8_t* const row = kept + r * width + first;
#pragma omp simd
      for (Index i = 0; i < n; ++i) row[i] = draws[r][i] >= threshold ? 1 : 0;
    }
  }
}

HWY_INLINE Vec uniform_lanes(Words bits) {
  return (hn::ConvertTo(floats, hn::BitCast(ints, hn::ShiftRight<9>(bits))) + splat(0.5F)) * splat(0x1p-23F);
}

// A lane is a row.
void draw_latents(const NoiseRows& rows, Index width, Panel out) {
  static_assert(NoiseRows::capacity % lanes == 0);
  HWY_ALIGN std::array<std::array<float, lanes>, 4> normals;
  for (Index first = 0; first < rows.size; first += lanes) {
    std::array<Words, 2> key;
    std::array<Words, 2> cell;
    hn::LoadInterleaved2(words, reinterpret_cast<const std::uint32_t*>(&rows.keys[first]), key[0], key[1]);
    hn::LoadInterleaved2(words, reinterpret_cast<const std::uint32_t*>(&rows.cells[first]), cell[0], cell[1]);
    for (Index unit = 0; unit < width; unit += 4) {
      const auto bits = philox_lanes({low_word(unit / 4), hn::Zero(words), cell[0], cell[1]}, key[0], key[1]);
      for (Index i = 0; i < 4; i += 2) {
        const Vec radius = hn::Sqrt(splat(-2) * log_normal(uniform_lanes(bits[i])));
        Vec sine;
        Vec cosine;
        hn::SinCos(floats, splat(2 * std::numbers::pi_v<float>) * uniform_lanes(bits[i + 1]), sine, cosine);
        store(radius * cosine, normals[i].data());
        store(radius * sine, normals[i + 1].data());
      }
      for (Index i = 0; i < std::min<Index>(4, width - unit); ++i) {
        for (Index r = 0; r < std::min(lanes, rows.size - first); ++r)
          out.row(first + r)[unit + i] = normals[i][r];
      }
    }
  }
}

}  // namespace
}  // namespace syncyte::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace syncyte::cpu {

HWY_EXPORT(draw_dropout);
HWY_EXPORT(draw_latents);

void draw_dropout(const NoiseRows& rows, Index layer, float rate, Index width, std::uint8_t* kept) {
  HWY_DYNAMIC_DISPATCH(draw_dropout)(rows, layer, rate, width, kept);
}

void draw_latents(const NoiseRows& rows, Index width, Panel out) {
  HWY_DYNAMIC_DISPATCH(draw_latents)(rows, width, out);
}

}  // namespace syncyte::cpu
#endif
