#include "engine/cpu/layers/dispersion_table.hpp"

namespace syncyte::cpu {

DispersionTable::DispersionTable(const op::ScoreCounts& spec, Index max_cells)
    : matrix_(spec.dispersion_table),
      column_(spec.dispersion_column),
      row_of_cell_(max_cells),
      code_of_row_(max_cells),
      rows_in_group_(divide_up(max_cells, group_cells)),
      row_of_code_(matrix_ ? matrix_->rows : group_cells, -1),
      theta_(group_cells * panel_width),
      inverse_theta_(theta_.size()),
      tile_gradient_(theta_.size()),
      panel_gradient_(matrix_ ? matrix_->rows * panel_width : 0) {}

void DispersionTable::start_block(const Worker& worker) {
  for (Index group = 0; group < worker.all_cells().pieces(group_cells); ++group) {
    const Range cells = worker.all_cells().piece(group, group_cells);
    std::int32_t* const codes = &code_of_row_[cells.begin];
    std::int32_t rows = 0;
    for (Index cell = cells.begin; cell < cells.end; ++cell) {
      std::int32_t code = column_ ? worker.code(cell, *column_) : 0;
      if (!matrix_) code = rows;
      if (row_of_code_[code] < 0) {
        codes[rows] = code;
        row_of_code_[code] = rows++;
      }
      row_of_cell_[cell] = row_of_code_[code];
    }
    rows_in_group_[group] = rows;
    for (Index row = 0; row < rows; ++row) row_of_code_[codes[row]] = -1;
  }
}

void DispersionTable::attach(const Worker& worker, Index panel, Index group, LikelihoodTile& tile) {
  const Index first_cell = group * group_cells;
  for (Index row = 0; row < rows_in_group_[group]; ++row) {
    float* const theta = &theta_[row * panel_width];
    const float* const log_theta =
        matrix_ ? worker.weights + matrix_->panel_row(panel, code_of_row_[first_cell + row]) : theta;
    theta_row(log_theta, theta, &inverse_theta_[row * panel_width]);
  }
  std::fill_n(tile_gradient_.begin(), rows_in_group_[group] * panel_width, 0.0F);
  tile.theta_row_of_cell = &row_of_cell_[first_cell];
  tile.theta = theta_.data();
  tile.inverse_theta = inverse_theta_.data();
  tile.log_theta_gradient = tile_gradient_.data();
}

void DispersionTable::collect_gradient(const Worker& worker, Index panel, Index group) {
  if (!matrix_) return;
  if (group == 0) std::ranges::fill(panel_gradient_, 0);
  for (Index row = 0; row < rows_in_group_[group]; ++row) {
    add_row(&tile_gradient_[row * panel_width], panel_width,
            &panel_gradient_[code_of_row_[group * group_cells + row] * panel_width]);
  }
  if (group + 1 < worker.all_cells().pieces(group_cells)) return;
  worker.deliver(matrix_->panel_row(panel, 0), panel_gradient_.data(), std::ssize(panel_gradient_),
                 Phase::likelihood);
}

}  // namespace syncyte::cpu
