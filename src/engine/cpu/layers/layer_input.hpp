#pragma once

#include "engine/cpu/layers/factors.hpp"
#include "engine/cpu/layers/worker.hpp"

namespace syncyte::cpu {

// The input of a linear map, genes apart. Each cell has its real inputs, a 1 for the bias, and a 1 for each
// of its categories. The ones are listed as a sparse row, whose indices count from the map's first row after
// the genes. The real inputs are listed there too, or else go through a dense product.
class LayerInput {
 public:
  LayerInput(const Linear& linear, const Capacity& capacity);

  // Sets a cell's row from all its real inputs. The worker's cells come in order.
  void set_values(const Worker& worker, Index cell, const float* values);
  // Where the layer before writes its units, after ReLU. It then finishes the worker's cells.
  Panel units() { return values_.panel(0, 0); }
  void finish_units(const Worker& worker);
  // From now on the last `width` real inputs skip the layer before, and are taken from these rows.
  void pass_on(const Activations& values, Index width) {
    passed_ = &values;
    n_passed_ = width;
  }

  Precision precision() const { return precision_; }
  // The real inputs that are not listed: all or none.
  Index n_unlisted() const { return is_dense_ ? n_real_ : 0; }
  bool lists_only_bias() const { return is_dense_ && has_bias_ && one_hots_.empty(); }
  DenseView values(Range cells) const { return values_.view(cells); }
  DenseView left_factor(Range cells) const { return factor_.taken(values(cells), cells.begin); }
  SparseRows rows(Range cells) const { return rows_ending(end_, cells); }
  // Without the bias and the categories, which need no gradient.
  SparseRows real_rows(Range cells) const { return rows_ending(real_end_, cells); }
  Index max_entries_per_cell() const { return list_stride_; }

  // The real inputs' gradient is summed in an array that matches the list, or else the dense rows.
  Panel sums() { return {sums_.data(), stride_}; }
  Range sums_of(Range cells) const { return {cells.begin * stride_, cells.end * stride_}; }
  void finish_sums(Range cells);
  // After that. It may be 0 for a unit that ReLU left at 0.
  ConstPanel gradient() const { return {is_dense_ ? sums_.data() : spread_.data(), stride_}; }
  const float* passed_gradient(Index cell) const { return gradient().row(cell) + n_real_ - n_passed_; }

 private:
  // A thread's rows follow one another closely, which products read faster.
  Index start_row(const Worker& worker, Index cell);
  // Lists the real inputs from `first_input` on, and the ones, from the entry `end`.
  void finish_row(const Worker& worker, Index cell, Index first_input, Index end);
  SparseRows rows_ending(const AlignedVector<std::int32_t>& end, Range cells) const {
    return {cells.size(), begin_.data() + cells.begin, end.data() + cells.begin, index_.data(), value_.data(),
            parts_};
  }

  Index n_real_;
  Precision precision_;
  bool is_dense_;
  const Activations* passed_ = nullptr;
  Index n_passed_ = 0;
  bool has_bias_;
  std::span<const OneHot> one_hots_;
  Index stride_;
  Index list_stride_;
  Index parts_;
  DenseRows values_;
  LeftFactor factor_;
  AlignedVector<std::int32_t> begin_, real_end_, end_, index_;
  AlignedVector<float> value_, sums_, spread_;
};

}  // namespace syncyte::cpu
