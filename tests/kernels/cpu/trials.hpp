#pragma once

#include "engine/cpu/kernels/panel.hpp"
#include "kernels/twins.hpp"

namespace syncyte::test::on_cpu {

KernelTrials link_trials();
KernelTrials noise_trials();
KernelTrials norm_trials();
KernelTrials product_trials();

inline Index some_cells(Trial& t) {
  return t.size(cpu::group_cells, cpu::group_cells);
}

inline Floats tile_of(Trial& t, Index rows, double least = -2, double most = 2) {
  return t.table(rows, panel_width, panel_width, least, most);
}

// Rows of any width, in whole cache lines.
inline Floats rows_of(Trial& t, Index rows, Index width) {
  return t.table(rows, width, round_up(width, cpu::floats_per_line));
}

inline cpu::SparseRows view_of(const SparseCountRows& rows) {
  return {std::ssize(rows.begin.twin), rows.begin, rows.end, rows.index, rows.value};
}

}  // namespace syncyte::test::on_cpu
