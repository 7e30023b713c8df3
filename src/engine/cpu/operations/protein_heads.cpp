#include "engine/cpu/operations/protein_heads.hpp"

#include "engine/cpu/kernels/proteins.hpp"

namespace syncyte::cpu {
namespace {

Index row_of_table(const Worker& worker, const Matrix& table, Index cell) {
  return table.rows == 1 ? 0 : worker.code(cell, batch_column);
}

}  // namespace

ProteinHeads::ProteinHeads(const op::ScoreProteins& spec, const Capacity& capacity)
    : spec_(spec),
      table_gradients_(spec.tables.size(), Activations(capacity.cells, spec.n_proteins())),
      noise_(capacity.threads, spec.n_proteins()),
      sums_(capacity.layout.data.n_categories[batch_column] * panel_width) {
  for (const op::ScoreProteins::Head& head : spec.heads) heads_.emplace_back(head.linear, capacity);
}

void ProteinHeads::forward(const Turn& turn, LossTerms& terms) {
  using namespace protein_input;
  const Worker& worker = turn.own;
  for (DenseLayer& head : heads_) head.forward(worker);
  worker.clock.charge(Phase::hidden_layers);
  const Range all{0, spec_.n_proteins()};
  const std::span noise(noise_.row(worker.thread), all.size());
  ProteinSums sums;
  for (Index cell = worker.cells().begin; cell < worker.cells().end; ++cell) {
    worker.pass.noise.background(worker.block.cells[cell], noise);
    for (Index panel = 0; panel < all.pieces(panel_width); ++panel) {
      const Range some = all.piece(panel, panel_width);
      ProteinRun run{.size = some.size(),
                     .counts = &worker.block.proteins[cell * all.size() + some.begin],
                     .noise = &noise[some.begin],
                     .scale = worker.pass.loss_scale * worker.pass.kl_weight};
      for (int i = 0; i < first_table; ++i) {
        const Index column = run_of(i) * all.size() + some.begin;
        run.inputs[i] = heads_[head_of(i)].output().row(cell) + column;
        run.gradients[i] = heads_[head_of(i)].output_gradient().row(cell) + column;
      }
      for (int i = first_table; i < count; ++i) {
        const Matrix& table = spec_.tables[i - first_table];
        run.inputs[i] = worker.weights + table.panel_row(panel, row_of_table(worker, table, cell));
        run.gradients[i] = table_gradients_[i - first_table].row(cell) + some.begin;
      }
      score_proteins(run, sums);
    }
  }
  terms += {.reconstruction = sums.reconstruction, .kl_latent = sums.kl, .proteins = sums.reconstruction};
  worker.clock.charge(Phase::likelihood);
}

void ProteinHeads::backward(const Turn& turn) {
  for (DenseLayer& head : heads_) head.backward(turn.own);
}

// A row of `sums_` is one thread's in all tables: those of one row have only the first thread's first.
void ProteinHeads::deliver_table(const Worker& worker, const Matrix& table, const Activations& by_cell) {
  const Range rows = worker.share({0, table.rows});
  const auto own = slice(sums_, {rows.begin * panel_width, rows.end * panel_width});
  for (Index panel = 0; !rows.empty() && panel < table.panels(); ++panel) {
    std::ranges::fill(own, 0);
    for (Index cell = 0; cell < worker.block.size(); ++cell) {
      if (const Index row = row_of_table(worker, table, cell); rows.contains(row))
        add_row(by_cell.row(cell) + panel * panel_width, panel_width, &sums_[row * panel_width]);
    }
    worker.deliver(table.panel_row(panel, rows.begin), own.data(), std::ssize(own), Phase::likelihood);
  }
}

void ProteinHeads::deliver_gradient(const Turn& turn) {
  for (DenseLayer& head : heads_) head.deliver_gradient(turn.own);
  for (std::size_t t = 0; t < spec_.tables.size(); ++t)
    deliver_table(turn.own, spec_.tables[t], table_gradients_[t]);
}

}  // namespace syncyte::cpu
