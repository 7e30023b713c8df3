#include "engine/cuda/device/weight_order.hpp"

namespace syncyte::cuda {

// Matrices of as many rows that follow one another are, in panels, one wider matrix.
Linear joined_heads(const op::ScoreCounts& counts) {
  Linear heads = counts.scale.linear;
  const Index n_heads = 1 + (counts.dropout ? 1 : 0) + (counts.dispersion ? 1 : 0);
  heads.matrix.columns = n_heads * heads.matrix.panels() * panel_width;
  return heads;
}

WeightOrder::WeightOrder(const NetworkPlan& plan) {
  std::vector<Linear> maps;
  for (const Module& module : plan.modules) {
    if (const auto* const map = std::get_if<Linear>(&module.weights)) maps.push_back(*map);
  }
  const auto* const counts = plan.find<op::ScoreCounts>();
  const Matrix heads = counts == nullptr ? Matrix{.offset = plan.n_weights} : joined_heads(*counts).matrix;
  const Range of_heads{heads.offset, heads.offset + heads.size()};
  for (const Matrix& matrix : plan.matrices) {
    if (of_heads.contains(matrix.offset) && matrix.offset != of_heads.begin) continue;
    const auto map =
        std::ranges::find(maps, matrix.offset, [](const Linear& own) { return own.matrix.offset; });
    const Index inputs = map == maps.end() ? 0 : map->bias_row();
    const Index panels = (matrix.offset == of_heads.begin ? heads : matrix).panels();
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
