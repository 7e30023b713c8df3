#pragma once

#include "engine/cpu/layers/worker.hpp"

namespace syncyte::cpu {

// The input of a linear map, genes apart, as a sparse row for each cell: its real inputs, a 1 for the bias,
// and a 1 for each of its categories. Indices count from the map's first row after the genes.
class LayerInput {
 public:
  LayerInput(const Linear& linear, const NetworkPlan& layout, Index max_cells);

  // Sets a cell's row from all its real inputs.
  void set_values(const Worker& worker, Index cell, const float* values);
  // Sets it from ReLU(values) * factor where `kept`, leaving out the zeros: ReLU lets no gradient through
  // them.
  void set_rectified(const Worker& worker, Index cell, const float* values, const std::uint8_t* kept,
                     float factor);

  // From now on the last `width` real inputs skip the layer before: set_rectified takes them from these rows.
  void pass_on(const Activations& values, Index width) {
    passed_ = &values;
    n_passed_ = width;
  }

  SparseRows rows(Range cells) const { return rows_ending(end_, cells); }
  // Without the bias and the categories, which need no gradient.
  SparseRows real_rows(Range cells) const { return rows_ending(real_end_, cells); }
  Index max_entries_per_cell() const { return stride_; }

  // The gradient of each real entry is kept in an array that matches the entries.
  Range entries_of(Range cells) const { return {cells.begin * stride_, cells.end * stride_}; }
  std::span<float> gradients() { return gradients_; }
  // Writes a cell's gradients, times `factor`, as a dense row of its real inputs, but for those passed on.
  void unpack_gradient(Index cell, float factor, float* dense) const;
  const float* passed_gradient(Index cell) const { return gradients_.data() + real_end_[cell] - n_passed_; }

 private:
  void finish_row(const Worker& worker, Index cell, Index end);
  SparseRows rows_ending(const AlignedVector<std::int32_t>& end, Range cells) const {
    return {cells.size(), begin_.data() + cells.begin, end.data() + cells.begin, index_.data(), value_.data(),
            parts_};
  }

  Index n_dense_;
  const Activations* passed_ = nullptr;
  Index n_passed_ = 0;
  bool has_bias_;
  std::span<const OneHot> one_hots_;
  Index stride_;
  Index parts_;
  AlignedVector<std::int32_t> begin_;
  AlignedVector<std::int32_t> real_end_;
  AlignedVector<std::int32_t> end_;
  AlignedVector<std::int32_t> index_;
  AlignedVector<float> value_;
  AlignedVector<float> gradients_;
};

}  // namespace syncyte::cpu
