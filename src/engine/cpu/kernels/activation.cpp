#include "engine/cpu/kernels/activation.hpp"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/activation.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engine/cpu/kernels/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace syncyte::cpu::HWY_NAMESPACE {
namespace {

// Tiles are taken by value, since a vector's store might otherwise change them for all that the compiler
// knows.

// A vector of a row's units. The last may be short, and is then read as if zeros followed it.
template <bool is_whole>
struct Units {
  Index first;
  std::size_t size;

  HWY_INLINE Vec of(const float* row) const {
    return is_whole ? load(row + first) : hn::LoadN(floats, row + first, size);
  }
  HWY_INLINE Vec of(const std::uint8_t* row) const {
    const hn::Rebind<std::uint8_t, Floats> bytes;
    const auto some = is_whole ? hn::LoadU(bytes, row + first) : hn::LoadN(bytes, row + first, size);
    return hn::ConvertTo(floats, hn::PromoteTo(ints, some));
  }
  HWY_INLINE void set(float* row, Vec value) const {
    is_whole ? store(value, row + first) : hn::StoreN(value, floats, row + first, size);
  }
  HWY_INLINE Vec only(Vec value) const {
    return is_whole ? value : hn::IfThenElseZero(hn::FirstN(floats, size), value);
  }
};

template <class Visit>
HWY_INLINE void along_row(Index width, const Visit& visit) {
  Index i = 0;
  for (; i + lanes <= width; i += lanes) visit(Units<true>{i, lanes});
  if (i < width) visit(Units<false>{i, static_cast<std::size_t>(width - i)});
}

template <class Some>
HWY_INLINE Vec after_batch_norm(const ActivationTile& tile, Index r, Some units) {
  const Vec x = units.of(tile.values.row(r));
  return tile.has_batch_norm
             ? hn::MulAdd(x - units.of(tile.mean), units.of(tile.factor), units.of(tile.shift))
             : x;
}

template <class Some>
HWY_INLINE Vec after_norms(const ActivationTile& tile, Index r, Some units) {
  const Vec y = after_batch_norm(tile, r, units);
  return tile.has_layer_norm ? (y - splat(tile.row_mean[r])) * splat(tile.row_factor[r]) : y;
}

template <class Some>
HWY_INLINE Vec after_dropout(const ActivationTile& tile, Index r, Some units, Vec value) {
  return tile.kept == nullptr ? value : value * (splat(tile.boost) * units.of(tile.kept + r * tile.width));
}

// The moments are taken about the first row, so that single precision loses nothing to a large mean.
HWY_FLATTEN void add_moments(ConstPanel values, Index rows, Index width, const UnitSums& sums) {
  float* const first = sums.first_scratch;
  float* const second = sums.second_scratch;
  std::fill_n(first, width, 0.0F);
  std::fill_n(second, width, 0.0F);
  const float* const origin = values.row(0);
  for (Index r = 0; r < rows; ++r) {
    along_row(width, [&](auto units) HWY_ATTR {
      const Vec offset = units.of(values.row(r)) - units.of(origin);
      units.set(first, units.of(first) + offset);
      units.set(second, hn::MulAdd(offset, offset, units.of(second)));
    });
  }
  for (Index i = 0; i < width; ++i) {
    const double at_origin = static_cast<double>(rows) * origin[i];
    sums.first[i] += first[i] + at_origin;
    sums.second[i] += second[i] + (2.0 * first[i] + at_origin) * origin[i];
  }
}

// Each loop over the rows is short, so that the processor overlaps their sums.
HWY_FLATTEN void measure_rows(const ActivationTile tile) {
  const float weight = 1 / static_cast<float>(tile.width);
  for (Index r = 0; r < tile.rows; ++r) {
    Vec sum = splat(0);
    along_row(tile.width, [&](auto units) HWY_ATTR { sum += after_batch_norm(tile, r, units); });
    tile.row_mean[r] = weight * sum_of_lanes(sum);
  }
  for (Index r = 0; r < tile.rows; ++r) {
    Vec squares = splat(0);
    along_row(tile.width, [&](auto units) HWY_ATTR {
      const Vec offset = units.only(after_batch_norm(tile, r, units) - splat(tile.row_mean[r]));
      squares = hn::MulAdd(offset, offset, squares);
    });
    tile.row_factor[r] = weight * sum_of_lanes(squares);
  }
  for (Index r = 0; r < tile.rows; ++r)
    tile.row_factor[r] = 1 / std::sqrt(tile.row_factor[r] + layer_norm_epsilon);
}

HWY_FLATTEN void activate_rows(const ActivationTile tile, Panel result) {
  for (Index r = 0; r < tile.rows; ++r) {
    along_row(tile.width, [&](auto units) HWY_ATTR {
      const Vec y = after_norms(tile, r, units);
      units.set(result.row(r), after_dropout(tile, r, units, hn::IfThenZeroElse(y < splat(0), y)));
    });
  }
}

HWY_FLATTEN void pull_back_activation(const ActivationTile tile, ConstPanel incoming, Panel gradient,
                                      const UnitSums sums) {
  std::fill_n(sums.first_scratch, tile.width, 0.0F);
  std::fill_n(sums.second_scratch, tile.width, 0.0F);
  const float weight = 1 / static_cast<float>(tile.width);
  for (Index r = 0; r < tile.rows; ++r) {
    const auto through_relu = [&](auto units, Vec y) HWY_ATTR {
      return after_dropout(tile, r, units, hn::IfThenElseZero(y > splat(0), units.of(incoming.row(r))));
    };
    const auto finish = [&](auto units, Vec g) HWY_ATTR {
      units.set(gradient.row(r), g);
      if (!tile.has_batch_norm) return;
      const Vec offset = units.of(tile.values.row(r)) - units.of(tile.mean);
      units.set(sums.first_scratch, units.of(sums.first_scratch) + g);
      units.set(sums.second_scratch, hn::MulAdd(g, offset, units.of(sums.second_scratch)));
    };
    if (!tile.has_layer_norm) {
      along_row(tile.width, [&](auto units) HWY_ATTR {
        finish(units, through_relu(units, after_norms(tile, r, units)));
      });
      continue;
    }
    Vec sum = splat(0);
    Vec dot = splat(0);
    along_row(tile.width, [&](auto units) HWY_ATTR {
      const Vec y = after_norms(tile, r, units);
      const Vec g = through_relu(units, y);
      sum += g;
      dot = hn::MulAdd(g, y, dot);
    });
    sum = splat(weight) * hn::SumOfLanes(floats, sum);
    dot = splat(weight) * hn::SumOfLanes(floats, dot);
    along_row(tile.width, [&](auto units) HWY_ATTR {
      const Vec y = after_norms(tile, r, units);
      finish(units, splat(tile.row_factor[r]) * (through_relu(units, y) - hn::MulAdd(y, dot, sum)));
    });
  }
  for (Index i = 0; tile.has_batch_norm && i < tile.width; ++i) {
    sums.first[i] += sums.first_scratch[i];
    sums.second[i] += sums.second_scratch[i] * tile.inverse_deviation[i];
  }
}

HWY_FLATTEN void pull_back_batch_norm(const ActivationTile tile, const float* offsets, const float* slopes,
                                      Panel gradient) {
  for (Index r = 0; r < tile.rows; ++r) {
    along_row(tile.width, [&](auto units) HWY_ATTR {
      const Vec offset = units.of(tile.values.row(r)) - units.of(tile.mean);
      const Vec g = units.of(gradient.row(r)) - hn::MulAdd(offset, units.of(slopes), units.of(offsets));
      units.set(gradient.row(r), units.of(tile.factor) * g);
    });
  }
}

}  // namespace
}  // namespace syncyte::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace syncyte::cpu {

HWY_EXPORT(add_moments);
HWY_EXPORT(measure_rows);
HWY_EXPORT(activate_rows);
HWY_EXPORT(pull_back_activation);
HWY_EXPORT(pull_back_batch_norm);

void add_moments(ConstPanel values, Index rows, Index width, const UnitSums& sums) {
  HWY_DYNAMIC_DISPATCH(add_moments)(values, rows, width, sums);
}

void measure_rows(const ActivationTile& tile) {
  HWY_DYNAMIC_DISPATCH(measure_rows)(tile);
}

void activate_rows(const ActivationTile& tile, Panel result) {
  HWY_DYNAMIC_DISPATCH(activate_rows)(tile, result);
}

void pull_back_activation(const ActivationTile& tile, ConstPanel incoming, Panel gradient,
                          const UnitSums& sums) {
  HWY_DYNAMIC_DISPATCH(pull_back_activation)(tile, incoming, gradient, sums);
}

void pull_back_batch_norm(const ActivationTile& tile, const float* offsets, const float* slopes,
                          Panel gradient) {
  HWY_DYNAMIC_DISPATCH(pull_back_batch_norm)(tile, offsets, slopes, gradient);
}

}  // namespace syncyte::cpu
#endif
