#include "engine/cpu/kernels/dense_products.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/dense_products.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engine/cpu/kernels/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace syncyte::cpu::HWY_NAMESPACE {
namespace {

// The sums of `Rows` rows by `Vectors` vectors stay in registers.
template <Index Rows, Index Vectors>
HWY_INLINE void add_corner(const DenseView& a, Index row, ConstPanel b, Panel out) {
  std::array<std::array<Vec, Vectors>, Rows> sums;
#pragma GCC unroll 4
  for (Index r = 0; r < Rows; ++r) {
    for (Index v = 0; v < Vectors; ++v) sums[r][v] = load(out.row(row + r) + v * lanes);
  }
  const float* left = a.data + row * a.row_step;
  const float* right = b.data;
  for (Index k = 0; k < a.columns; ++k, left += a.column_step, right += b.stride) {
    std::array<Vec, Vectors> factors;
    for (Index v = 0; v < Vectors; ++v) factors[v] = load(right + v * lanes);
#pragma GCC unroll 4
    for (Index r = 0; r < Rows; ++r) {
      const Vec x = splat(left[r * a.row_step]);
      for (Index v = 0; v < Vectors; ++v) sums[r][v] = hn::MulAdd(x, factors[v], sums[r][v]);
    }
  }
#pragma GCC unroll 4
  for (Index r = 0; r < Rows; ++r) {
    for (Index v = 0; v < Vectors; ++v) store(sums[r][v], out.row(row + r) + v * lanes);
  }
}

template <Index Vectors>
HWY_NOINLINE void add_columns(DenseView a, ConstPanel b, Panel out) {
  Index row = 0;
  for (; row + 4 <= a.rows; row += 4) add_corner<4, Vectors>(a, row, b, out);
  for (; row < a.rows; ++row) add_corner<1, Vectors>(a, row, b, out);
}

void add_product(DenseView a, ConstPanel b, Index columns, Panel out) {
  for (Index left = divide_up(columns, lanes); left > 0;) {
    const Index vectors = left == 4 ? 2 : std::min<Index>(3, left);
    if (vectors == 3) add_columns<3>(a, b, out);
    if (vectors == 2) add_columns<2>(a, b, out);
    if (vectors == 1) add_columns<1>(a, b, out);
    b.data += vectors * lanes;
    out.data += vectors * lanes;
    left -= vectors;
  }
}

HWY_FLATTEN void set_biases(ConstPanel biases, const std::int32_t* classes, Index rows, Index columns,
                            Panel out) {
  for (Index r = 0; r < rows; ++r) {
    std::copy_n(biases.data, columns, out.row(r));
    if (classes != nullptr) add_row(biases.row(1 + classes[r]), columns, out.row(r));
  }
}

HWY_FLATTEN void add_bias_gradients(ConstPanel gradient, const std::int32_t* classes, Index rows,
                                    Index columns, Panel totals) {
  for (Index r = 0; r < rows; ++r)
    add_row(gradient.row(r), columns, totals.row(classes != nullptr ? 1 + classes[r] : 0));
}

}  // namespace
}  // namespace syncyte::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace syncyte::cpu {

HWY_EXPORT(add_product);
HWY_EXPORT(set_biases);
HWY_EXPORT(add_bias_gradients);

void add_product(DenseView a, ConstPanel b, Index columns, Panel out) {
  HWY_DYNAMIC_DISPATCH(add_product)(a, b, columns, out);
}

void set_biases(ConstPanel biases, const std::int32_t* classes, Index rows, Index columns, Panel out) {
  HWY_DYNAMIC_DISPATCH(set_biases)(biases, classes, rows, columns, out);
}

void add_bias_gradients(ConstPanel gradient, const std::int32_t* classes, Index rows, Index columns,
                        Panel totals) {
  HWY_DYNAMIC_DISPATCH(add_bias_gradients)(gradient, classes, rows, columns, totals);
}

}  // namespace syncyte::cpu
#endif
