#include "engine/cpu/layers/layer_input.hpp"

#include "core/error.hpp"
#include "engine/cpu/kernels/rectify.hpp"
#include "engine/cpu/kernels/sparse_products.hpp"

namespace syncyte::cpu {
namespace {

// A product takes this many inputs at a time, so that their strip of the weights stays in the first cache.
constexpr Index inputs_per_part = 140;

}  // namespace

LayerInput::LayerInput(const Linear& linear, const NetworkPlan& layout, Index max_cells)
    : n_dense_(linear.n_dense),
      has_bias_(linear.has_bias),
      one_hots_(linear.n_one_hot > 0 ? layout.one_hots : std::span<const OneHot>()),
      stride_(round_up(n_dense_ + 1 + std::ssize(one_hots_), std::max(dots_at_once, vector_slack))),
      parts_(std::max<Index>(1, divide_up(n_dense_, inputs_per_part))),
      begin_(max_cells),
      real_end_(max_cells),
      end_(max_cells),
      index_(narrow<std::int32_t>(max_cells * stride_, "--batch-size times --n-hidden")),
      value_(index_.size()),
      gradients_(index_.size()) {
  for (Index cell = 0; cell < max_cells; ++cell) begin_[cell] = static_cast<std::int32_t>(cell * stride_);
}

void LayerInput::set_values(const Worker& worker, Index cell, const float* values) {
  const Index first = begin_[cell];
  for (Index i = 0; i < n_dense_; ++i) {
    index_[first + i] = static_cast<std::int32_t>(i);
    value_[first + i] = values[i];
  }
  finish_row(worker, cell, first + n_dense_);
}

void LayerInput::set_rectified(const Worker& worker, Index cell, const float* values,
                               const std::uint8_t* kept, float factor) {
  const Index first = begin_[cell];
  const Index n_units = n_dense_ - n_passed_;
  Index end = first + list_active_units(values, kept, factor, n_units, &index_[first], &value_[first]);
  for (Index i = 0; i < n_passed_; ++i) {
    index_[end] = static_cast<std::int32_t>(n_units + i);
    value_[end++] = passed_->row(cell)[i];
  }
  finish_row(worker, cell, end);
}

// Past the row's end, older rows' indices remain. They are valid, as add_sampled_dots requires.
void LayerInput::finish_row(const Worker& worker, Index cell, Index end) {
  real_end_[cell] = static_cast<std::int32_t>(end);
  const auto add_one = [&](Index row) {
    index_[end] = static_cast<std::int32_t>(row);
    value_[end++] = 1;
  };
  if (has_bias_) add_one(n_dense_);
  for (const OneHot& one_hot : one_hots_)
    add_one(n_dense_ + 1 + one_hot.first_row + worker.code(cell, one_hot.column));
  end_[cell] = static_cast<std::int32_t>(end);
}

void LayerInput::unpack_gradient(Index cell, float factor, float* dense) const {
  std::fill_n(dense, n_dense_ - n_passed_, 0.0F);
  for (Index e = begin_[cell], end = real_end_[cell] - n_passed_; e < end; ++e)
    dense[index_[e]] = factor * gradients_[e];
}

}  // namespace syncyte::cpu
