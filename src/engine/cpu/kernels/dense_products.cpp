#include "engine/cpu/kernels/dense_products.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/dense_products.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engine/cpu/kernels/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace syncyte::cpu::HWY_NAMESPACE {
namespace {

#include "engine/cpu/kernels/corners-inl.hpp"

struct PlainTerms {
  static HWY_INLINE Vec add(Vec x, Vec y, Vec sum) { return hn::MulAdd(x, y, sum); }
};

void multiply(const Product& product, const Lookahead& ahead) {
  multiply_strips<PlainTerms>(product, &ahead);
}

// A vector's rows by four columns at a time. Block k of the i-th vector is loaded from row 4k + i, so that
// four by four transposes within the blocks finish it.
template <class D>
HWY_INLINE hn::Vec<D> every_fourth_row(D d, const float* first, Index stride) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::LoadU(d, first);
  } else {
    const hn::Half<D> half;
    constexpr Index rows = hn::MaxLanes(D()) / 2;
    return hn::Combine(d, every_fourth_row(half, first + rows * stride, stride),
                       every_fourth_row(half, first, stride));
  }
}

void transpose(ConstPanel in, Index rows, Index columns, Panel out) {
  const hn::Repartition<double, Floats> twos;
  const Index whole_rows = rows / lanes * lanes;
  const Index whole_columns = columns / 4 * 4;
  for (Index r = 0; r < whole_rows; r += lanes) {
    for (Index c = 0; c < whole_columns; c += 4) {
      std::array<Vec, 4> v;
      for (Index i = 0; i < 4; ++i) v[i] = every_fourth_row(floats, in.row(r + i) + c, in.stride);
      const auto store_two = [&](Vec first, Vec second, Index column) HWY_ATTR {
        const auto x = hn::BitCast(twos, first);
        const auto y = hn::BitCast(twos, second);
        store(hn::BitCast(floats, hn::InterleaveLower(twos, x, y)), out.row(column) + r);
        store(hn::BitCast(floats, hn::InterleaveUpper(twos, x, y)), out.row(column + 1) + r);
      };
      store_two(hn::InterleaveLower(floats, v[0], v[1]), hn::InterleaveLower(floats, v[2], v[3]), c);
      store_two(hn::InterleaveUpper(floats, v[0], v[1]), hn::InterleaveUpper(floats, v[2], v[3]), c + 2);
    }
  }
  for (Index r = 0; r < rows; ++r) {
    for (Index c = r < whole_rows ? whole_columns : 0; c < columns; ++c) out.row(c)[r] = in.row(r)[c];
  }
}

void add_bias_gradients(ConstPanel gradient, const std::int32_t* classes, Index rows, Index columns,
                        Panel totals) {
  for (Index r = 0; r < rows; ++r) {
    float* const total = totals.row(classes != nullptr ? 1 + classes[r] : 0);
    for (Index i = 0; i < columns; i += lanes) store(load(total + i) + load(gradient.row(r) + i), total + i);
  }
}

}  // namespace
}  // namespace syncyte::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace syncyte::cpu {

HWY_EXPORT(multiply);
HWY_EXPORT(transpose);
HWY_EXPORT(add_bias_gradients);

void multiply(const Product& product, const Lookahead& ahead) {
  HWY_DYNAMIC_DISPATCH(multiply)(product, ahead);
}

void transpose(ConstPanel in, Index rows, Index columns, Panel out) {
  HWY_DYNAMIC_DISPATCH(transpose)(in, rows, columns, out);
}

void add_bias_gradients(ConstPanel gradient, const std::int32_t* classes, Index rows, Index columns,
                        Panel totals) {
  HWY_DYNAMIC_DISPATCH(add_bias_gradients)(gradient, classes, rows, columns, totals);
}

}  // namespace syncyte::cpu
#endif
