#pragma once

#include "atlas/labels/categories.hpp"
#include "parallel/shared_window.hpp"

namespace syncyte {

// A whole column, once on each node, to be looked up in any order.
class SharedColumn {
 public:
  // Collective over the world.
  SharedColumn(const Column& column, Index rows, const Cluster& cluster);

  const ColumnType& type() const { return type_; }
  std::int32_t code(Index row) const { return codes_[row]; }
  std::optional<Category> value(Index row) const;

 private:
  // A value is found by skipping those since the last place that was noted.
  static constexpr Index rows_per_place = 8;

  ColumnType type_;
  SharedArray<std::int32_t> codes_;  // if it is categorical
  SharedArray<float> floats_;        // if it has float32, with NaN for a missing value
  SharedArray<std::uint8_t> bytes_;  // otherwise: each value after its length, which is 0 for a missing one
  SharedArray<Index> places_;
};

}  // namespace syncyte
