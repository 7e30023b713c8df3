#pragma once

#include <array>

#include <cstdint>

#include "core/aligned.hpp"
#include "network/model_options.hpp"
#include "network/parts.hpp"

// The views that the kernels work on.
namespace syncyte::cpu {

// Cells are taken this many at a time, so that a panel of their values fits the level-1 cache.
inline constexpr Index group_cells = 128;
inline constexpr Index floats_per_line = cache_line_bytes / sizeof(float);

// Rows of panel_width floats, each aligned to a cache line.
template <class T>
struct PanelView {
  T* data = nullptr;
  Index stride = panel_width;

  T* row(Index i) const { return data + i * stride; }
  PanelView from(Index i) const { return {row(i), stride}; }
  PanelView<const float> view() const { return {data, stride}; }
};
using Panel = PanelView<float>;
using ConstPanel = PanelView<const float>;

inline ConstPanel panel_of(const float* weights, const Matrix& matrix, Index panel, Index first_row = 0) {
  return {weights + matrix.panel_row(panel, first_row)};
}

inline Range columns_of(const Matrix& matrix, Index panel) {
  return Range{0, matrix.columns}.piece(panel, panel_width);
}

inline void add_row(const float* row, Index n, float* total) {
#pragma omp simd
  for (Index i = 0; i < n; ++i) total[i] += row[i];
}

// Panels that will be wanted next. A product is bound by arithmetic, and a step's weights, moments and tiles
// do not fit a core's cache, so with each of its own rows a product fetches that row of each of these.
struct Lookahead {
  std::array<const float*, 3> panels{};  // contiguous, or null

  [[gnu::always_inline]] void fetch(Index row) const {
    for (const float* const panel : panels) {
      if (panel == nullptr) continue;
      for (Index i = 0; i < panel_width; i += floats_per_line)
        __builtin_prefetch(panel + row * panel_width + i, 0, 2);
    }
  }
};

// Row r of a sparse matrix has the entries from begin[r] to end[r].
struct SparseRows {
  Index size = 0;
  const std::int32_t* begin = nullptr;
  const std::int32_t* end = nullptr;
  const std::int32_t* index = nullptr;
  const float* value = nullptr;
  // A product takes the first part of every row, then the second, and so on. Where indices rise, each sweep
  // then reads about that part of a panel which is too long for the level-1 cache.
  Index parts = 1;

  SparseRows rows(Range range) const {
    return {range.size(), begin + range.begin, end + range.begin, index, value, parts};
  }
  SparseRows with_values(const float* other) const { return {size, begin, end, index, other, parts}; }

  // Starts to load the beginning of a row that another thread may have written.
  void fetch(Index row) const {
    constexpr Index most_entries = 512;
    if (row >= size) return;
    for (Index e = begin[row], last = std::min<Index>(end[row], e + most_entries); e < last;
         e += floats_per_line) {
      __builtin_prefetch(index + e, 0, 2);
      __builtin_prefetch(value + e, 0, 2);
    }
  }
};

}  // namespace syncyte::cpu
