#include "engine/cpu/layers/layer_input.hpp"

#include "core/error.hpp"
#include "engine/cpu/kernels/rectify.hpp"
#include "engine/cpu/kernels/sparse_products.hpp"

namespace syncyte::cpu {
namespace {

// A product takes this many inputs at a time, so that their strip of the weights stays in the first cache.
constexpr Index inputs_per_part = 140;

// A narrower map costs little, and may take raw covariates.
constexpr Index least_rounded_inputs = 32;

// ReLU zeroes about half of a layer. In fp32, leaving those out repays the lists if enough outputs share
// them.
bool is_worth_listing(const Linear& linear, const Capacity& capacity) {
  return capacity.skips_zero_units && linear.n_dense >= 64 && linear.matrix.columns >= 256;
}

}  // namespace

LayerInput::LayerInput(const Linear& linear, const Capacity& capacity)
    : n_real_(linear.n_dense),
      precision_(n_real_ >= least_rounded_inputs ? capacity.precision : Precision::fp32),
      is_dense_(n_real_ > 0 && (precision_ == Precision::bf16 || !is_worth_listing(linear, capacity))),
      has_bias_(linear.has_bias),
      one_hots_(linear.n_one_hot > 0 ? capacity.layout.one_hots : std::span<const OneHot>()),
      stride_(round_up(n_real_ + 1 + std::ssize(one_hots_), std::max(dots_at_once, vector_slack))),
      list_stride_(is_dense_ ? 1 + std::ssize(one_hots_) : stride_),
      parts_(std::max<Index>(1, divide_up(n_real_ - n_unlisted(), inputs_per_part))),
      values_(capacity.cells, n_real_),
      factor_(precision_, capacity.cells, divide_up(n_real_, 2)),
      begin_(capacity.cells),
      real_end_(begin_),
      end_(begin_),
      index_(narrow<std::int32_t>(capacity.cells * list_stride_, "--batch-size times --n-hidden")),
      value_(index_.size()),
      sums_(capacity.cells * stride_),
      spread_(is_dense_ ? 0 : sums_.size()) {}

Index LayerInput::start_row(const Worker& worker, Index cell) {
  const bool follows = !is_dense_ && cell > worker.cells().begin;
  return begin_[cell] = static_cast<std::int32_t>(follows ? round_up(end_[cell - 1], dots_at_once)
                                                          : cell * list_stride_);
}

void LayerInput::set_values(const Worker& worker, Index cell, const float* values) {
  std::copy_n(values, n_real_, values_.row(cell));
  factor_.take(values_.view({cell, cell + 1}), cell);
  finish_row(worker, cell, 0, start_row(worker, cell));
}

void LayerInput::finish_units(const Worker& worker) {
  const Range cells = worker.cells();
  const Index n_units = n_real_ - n_passed_;
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    if (passed_ != nullptr) std::copy_n(passed_->row(cell), n_passed_, values_.row(cell) + n_units);
    Index end = start_row(worker, cell);
    if (!is_dense_) end += list_active_units(values_.row(cell), n_units, &index_[end], &value_[end]);
    finish_row(worker, cell, n_units, end);
  }
  factor_.take(values(cells), cells.begin);
}

// Past the row's end, older rows' indices remain. They are valid, as add_sampled_dots requires.
void LayerInput::finish_row(const Worker& worker, Index cell, Index first_input, Index end) {
  const auto add = [&](Index row, float value) {
    index_[end] = static_cast<std::int32_t>(row);
    value_[end++] = value;
  };
  for (Index i = first_input; !is_dense_ && i < n_real_; ++i) add(i, values_.row(cell)[i]);
  real_end_[cell] = static_cast<std::int32_t>(end);
  if (has_bias_) add(n_real_, 1);
  for (const OneHot& one_hot : one_hots_)
    add(n_real_ + 1 + one_hot.first_row + worker.code(cell, one_hot.column), 1);
  end_[cell] = static_cast<std::int32_t>(end);
}

void LayerInput::finish_sums(Range cells) {
  for (Index cell = cells.begin; !is_dense_ && cell < cells.end; ++cell) {
    float* const dense = &spread_[cell * stride_];
    std::fill_n(dense, n_real_, 0.0F);
    for (Index e = begin_[cell], end = real_end_[cell]; e < end; ++e) dense[index_[e]] = sums_[e];
  }
}

}  // namespace syncyte::cpu
