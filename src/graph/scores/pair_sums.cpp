#include "graph/scores/pair_sums.hpp"

#include <array>
#include <cmath>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "graph/scores/pair_sums.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace syncyte::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

void square_distances(std::span<const float> tiles, std::span<const float> origin, float* squares) {
  constexpr hn::CappedTag<float, 16> floats;
  constexpr Index lanes = hn::MaxLanes(floats);
  for (const float* values = tiles.data(); values < tiles.data() + tiles.size(); squares += paired_points) {
    std::array<hn::Vec<decltype(floats)>, paired_points / lanes> sums;
    for (auto& sum : sums) sum = hn::Zero(floats);
    for (const float coordinate : origin) {
      for (auto& sum : sums) {
        const auto difference = hn::LoadU(floats, values) - hn::Set(floats, coordinate);
        sum = sum + difference * difference;
        values += lanes;
      }
    }
    for (Index i = 0; i < paired_points / lanes; ++i) hn::StoreU(sums[i], floats, squares + i * lanes);
  }
}

float sum_of_roots(std::span<const float> squares) {
  std::array<float, 16> sums{};
  for (; squares.size() >= sums.size(); squares = squares.subspan(sums.size())) {
#pragma omp simd
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += std::sqrt(squares[i]);
  }
  for (std::size_t i = 0; i < squares.size(); ++i) sums[i] += std::sqrt(squares[i]);
  return std::accumulate(sums.begin(), sums.end(), 0.0F);
}

}  // namespace syncyte::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace syncyte {

HWY_EXPORT(square_distances);
HWY_EXPORT(sum_of_roots);

void square_distances(std::span<const float> tiles, std::span<const float> origin, float* squares) {
  HWY_DYNAMIC_DISPATCH(square_distances)(tiles, origin, squares);
}

float sum_of_roots(std::span<const float> squares) {
  return HWY_DYNAMIC_DISPATCH(sum_of_roots)(squares);
}

}  // namespace syncyte
#endif
