// The loops of a dense product, for either kind of factor. It is included inside a kernel's namespace, after
// vector_math-inl.hpp. `Terms::add(x, y, sum)` adds the products of two vectors of factors to a sum.

// The sums of `Rows` rows by `Vectors` vectors stay in registers.
template <class Terms, Index Rows, Index Vectors>
HWY_INLINE void multiply_corner(const Product& p, Index row) {
  std::array<std::array<Vec, Vectors>, Rows> sums;
#pragma GCC unroll 8
  for (Index r = 0; r < Rows; ++r) {
    const Index start = p.start_rows == nullptr ? row + r : p.start_rows[row + r];
    for (Index v = 0; v < Vectors; ++v)
      sums[r][v] = p.start.data == nullptr ? splat(0) : load(p.start.row(start) + v * lanes);
  }
  const float* left = p.a.data + row * p.a.row_step;
  const float* right = p.b.data;
  for (Index k = p.a.columns; k > 0; --k, left += p.a.column_step, right += p.b.stride) {
    std::array<Vec, Vectors> factors;
    for (Index v = 0; v < Vectors; ++v) factors[v] = load(right + v * lanes);
#pragma GCC unroll 8
    for (Index r = 0; r < Rows; ++r) {
      const Vec x = splat(left[r * p.a.row_step]);
      for (Index v = 0; v < Vectors; ++v) sums[r][v] = Terms::add(x, factors[v], sums[r][v]);
    }
  }
#pragma GCC unroll 8
  for (Index r = 0; r < Rows; ++r) {
    for (Index v = 0; v < Vectors; ++v) store(sums[r][v], p.out.row(row + r) + v * lanes);
  }
}

// AVX-512 has twice the registers of the others.
inline constexpr Index widest_corner = lanes >= 16 ? 4 : 3;

template <class Terms, Index Vectors>
HWY_NOINLINE void multiply_strip(const Product p, const Lookahead* ahead) {
  constexpr Index rows = 2 * Vectors <= widest_corner ? 8 : 4;
  Index row = 0;
  for (; row + rows <= p.a.rows; row += rows) {
    for (Index r = row; ahead != nullptr && r < row + rows; ++r) ahead->fetch(r);
    multiply_corner<Terms, rows, Vectors>(p, row);
  }
  for (; row < p.a.rows; ++row) multiply_corner<Terms, 1, Vectors>(p, row);
}

template <class Terms>
HWY_INLINE void multiply_strips(Product p, const Lookahead* ahead) {
  for (Index left = divide_up(p.columns, lanes); left > 0; ahead = nullptr) {
    const Index vectors = left == widest_corner + 1 ? widest_corner - 1 : std::min(widest_corner, left);
    if (vectors == 1) {
      multiply_strip<Terms, 1>(p, ahead);
    } else if (vectors == 2) {
      multiply_strip<Terms, 2>(p, ahead);
    } else if (vectors == 3) {
      multiply_strip<Terms, 3>(p, ahead);
    } else {
      multiply_strip<Terms, widest_corner>(p, ahead);
    }
    p.b.data += vectors * lanes;
    p.out.data += vectors * lanes;
    if (p.start.data != nullptr) p.start.data += vectors * lanes;
    left -= vectors;
  }
}
