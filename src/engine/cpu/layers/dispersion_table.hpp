#pragma once

#include "engine/cpu/kernels/likelihood.hpp"
#include "engine/cpu/layers/worker.hpp"

namespace syncyte::cpu {

// Theta for a tile, and its gradient. There may be thousands of batches, so a tile gets a row only for each
// batch or label that its cells have; or for each cell, when a head computes theta.
class DispersionTable {
 public:
  DispersionTable(const op::ScoreCounts& spec, Index max_cells);

  void start_block(const Worker& worker);
  // With a head, its output for the group goes here before `attach`.
  float* head_output() { return theta_.data(); }
  // Fills in the theta fields of `tile`.
  void attach(const Worker& worker, Index panel, Index group, LikelihoodTile& tile);

  // With a head: the gradient of its output.
  const float* head_gradient() const { return tile_gradient_.data(); }
  // Without: adds the tile's gradient to the panel's, and delivers that after the last group.
  void collect_gradient(const Worker& worker, Index panel, Index group);

 private:
  std::optional<Matrix> matrix_;
  std::optional<Index> column_;
  std::vector<std::int32_t> row_of_cell_;  // within its group's tile
  std::vector<std::int32_t> code_of_row_;  // [groups, group_cells]
  std::vector<std::int32_t> rows_in_group_;
  std::vector<std::int32_t> row_of_code_;  // -1 between uses
  AlignedVector<float> theta_, inverse_theta_, tile_gradient_;
  AlignedVector<float> panel_gradient_;  // [the matrix's rows, panel_width]
};

}  // namespace syncyte::cpu
