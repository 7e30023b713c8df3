#pragma once

#include "engine/cuda/kernels/kernels.hpp"
#include "kernels/twins.hpp"

namespace syncyte::test::on_gpu {

KernelTrials gene_trials();
KernelTrials hidden_trials();
KernelTrials latent_trials();
KernelTrials protein_trials();
KernelTrials sum_trials();

// On which every kernel is queued.
cudaStream_t stream();

inline Floats grid_of(Trial& t, Index rows, Index width, double least = -2, double most = 2) {
  return t.table(rows, width, cuda::in_whole_vectors(width), least, most);
}

// The rows of a pass, of which some are idle.
struct Pass {
  explicit Pass(Trial& t, bool has_labelled = false, Index copies = 1) {
    header.noise = Noise(t.whole(0, 99), Purpose::training, 0);
    header.kl_weight = 0.75F;
    header.loss_scale = 0.5F;
    header.classification_ratio = 3;
    const Index blocks = t.size(1, 2) * (has_labelled ? 2 : 1);
    const Index block_cells = t.size(128, 9);
    live = t.zeros<int>(blocks);
    for (double& n : live.twin) n = t.size(block_cells, block_cells);
    cells = t.zeros<Index>(blocks * block_cells);
    for (Index i = 0; i < blocks * block_cells; ++i) cells[i] = 3 * (blocks * block_cells - i);
    rows = {t.constants<cuda::StepHeader>({&header, 1}),
            live,
            cells,
            static_cast<int>(block_cells * copies),
            static_cast<int>(blocks),
            t.maybe(true),
            has_labelled,
            static_cast<int>(copies)};
    size = rows.size();
  }

  Index live_rows(Index block) const { return live.at(block) * rows.copies; }
  bool is_live(Index row) const { return row % rows.block_rows < live_rows(row / rows.block_rows); }
  Index cell(Index row) const { return cells.at(row / rows.copies); }
  Noise noise(Index row) const {
    return rows.copies == 1 ? header.noise : header.noise.of_class(row % rows.copies);
  }

  cuda::StepHeader header;
  Array<int> live;
  Array<Index> cells;
  cuda::PassRows rows;
  Index size = 0;
};

// Each row's codes, its continuous covariates and its batch's embedding.
struct Facts {
  static constexpr int n_codes = 2;
  static constexpr Index categories = 3;
  Trial& t;
  Index rows;
  Index n_continuous = t.choose(0, 0, 2);
  Index n_features = n_continuous + t.choose(0, 0, 3);
  Array<int> codes = t.wholes(rows * n_codes, 0, categories - 1);
  Floats continuous = t.reals(rows * n_continuous + 1);
  Floats embedding = grid_of(t, categories, 3);

  cuda::CellFacts view() const {
    return {n_codes, static_cast<int>(n_continuous), codes, continuous, embedding};
  }
  Index code(Index row, Index column = batch_column) const { return codes.at(row * n_codes + column); }
  double feature(Index row, Index j) const {
    return j < n_continuous ? continuous[row * n_continuous + j] : embedding(code(row), j - n_continuous);
  }
};

}  // namespace syncyte::test::on_gpu
