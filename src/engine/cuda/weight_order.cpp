#include "weight_order.hpp"

namespace syncyte::cuda {
namespace {

// Matrices of as many rows that follow one another are, in panels, one wider matrix.
Linear joined_heads(const ParameterLayout& layout) {
  Linear heads = layout.scale_head;
  const Index n_heads = 1 + (layout.dropout_head ? 1 : 0) + (layout.dispersion_head ? 1 : 0);
  heads.matrix.columns = n_heads * layout.scale_head.matrix.panels() * panel_width;
  return heads;
}

std::vector<Linear> linear_maps(const ParameterLayout& layout) {
  std::vector<Linear> maps;
  for (const Encoder& stack : layout.stacks()) {
    for (const Layer& layer : stack.layers) maps.push_back(layer.linear);
    maps.push_back(stack.head);
  }
  return maps;
}

}  // namespace

WeightOrder::WeightOrder(const ParameterLayout& layout) : heads_(joined_heads(layout)) {
  const std::vector<Linear> maps = linear_maps(layout);
  const Range of_heads{heads_.matrix.offset, heads_.matrix.offset + heads_.matrix.size()};
  for (const Matrix& matrix : layout.matrices) {
    if (of_heads.contains(matrix.offset) && matrix.offset != of_heads.begin) continue;
    const auto map =
        std::ranges::find(maps, matrix.offset, [](const Linear& own) { return own.matrix.offset; });
    const Index inputs = map == maps.end() ? 0 : map->bias_row();
    const Index panels = (matrix.offset == of_heads.begin ? heads_.matrix : matrix).panels();
    matrices_.push_back(
        {matrix.offset, size_, matrix.rows, panels, inputs, in_whole_vectors(inputs) - inputs});
    size_ += (matrix.rows + matrices_.back().gap) * panels * panel_width;
  }
}

const MatrixOrder& WeightOrder::holding(const Matrix& matrix) const {
  return *std::prev(std::ranges::upper_bound(matrices_, matrix.offset, {}, &MatrixOrder::in_panels));
}

Index WeightOrder::place_of(const Matrix& matrix) const {
  const MatrixOrder& whole = holding(matrix);
  return whole.in_rows + (matrix.offset - whole.in_panels) / whole.rows;
}

Grid WeightOrder::grid(float* array, const Matrix& matrix) const {
  return {array + place_of(matrix), static_cast<int>(holding(matrix).panels * panel_width)};
}

MapGrids WeightOrder::grids(float* array, const Linear& linear) const {
  const Grid inputs = grid(array, linear.matrix);
  const Index bias_row = in_whole_vectors(linear.bias_row());
  return {inputs, inputs.row(bias_row), linear.n_one_hot == 0 ? Grid{} : inputs.from_row(bias_row + 1)};
}

}  // namespace syncyte::cuda
