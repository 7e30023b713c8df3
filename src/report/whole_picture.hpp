#pragma once

#include "graph/base/points.hpp"
#include "report/colour_columns.hpp"
#include "training/run/run_record.hpp"

// A picture of every cell, in a bounded number of bytes. Each cell is a mark while there is room. Past that,
// the cells in a square of a fine grid make one mark, which has their number, their mean of each number, and
// the place and the categories of one of them, drawn at random. Some cells of every category stay marks of
// their own.
namespace syncyte {

struct NumberColumn {
  std::string key;
  std::function<void(Range, std::span<float>)> read;  // NaN for a cell that has none
  bool is_gene = false;
};

inline constexpr Index most_pictured_categories = 65'535;

// Columns for which there is no room are left out, the last first, and named in the result.
Json whole_picture(std::span<const PlanePoint> layout, std::span<const ColourColumn> categorical,
                   std::span<const NumberColumn> numbers, std::uint64_t key);

}  // namespace syncyte
