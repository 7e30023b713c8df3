#include "engine/cuda/operations/protein_heads.hpp"

namespace syncyte::cuda {

ProteinHeads::ProteinHeads(DeviceMemory& memory, const op::ScoreProteins& spec,
                           std::span<const Feeder* const> sources, const CellInputs& inputs,
                           Capacity capacity)
    : spec_(spec),
      inputs_(inputs),
      reconstruction_(memory.plan<float>(capacity.rows())),
      kl_(memory.plan<float>(capacity.rows())) {
  const Index rows = capacity.rows();
  for (std::size_t h = 0; h < sources.size(); ++h) {
    const Linear& map = spec.heads[h].linear;
    heads_.push_back(
        {sources[h], Activation(memory, {.linear = map, .rectifies = false}, rows, capacity.blocks),
         memory.plan_grid(rows, map.matrix.columns), memory.plan_grid(rows, map.matrix.columns)});
  }
  for (const Matrix& table : spec.tables) table_gradients_.push_back(memory.plan_grid(rows, table.columns));
}

void ProteinHeads::forward(const Turn& turn) const {
  using namespace protein_input;
  const LayerPass& pass = turn.own;
  for (const Head& head : heads_) {
    multiply_forward(pass, head.offsets.layer().linear, head.source->output().values, head.product);
    head.offsets.forward(pass, {head.product, head.output});
  }
  ProteinJob job{.facts = inputs_.facts(pass), .reconstruction = reconstruction_.data(), .kl = kl_.data()};
  for (int i = 0; i < first_table; ++i)
    job.inputs[i] = job.gradients[i] =
        heads_[head_of(i)].output.view().from_column(run_of(i) * spec_.n_proteins());
  for (int i = first_table; i < count; ++i) {
    const Matrix& table = spec_.tables[i - first_table];
    job.inputs[i] = pass.order.grid(pass.weights, table);
    if (table.rows == 1) job.inputs[i].stride = 0;
    job.gradients[i] = table_gradients_[i - first_table];
  }
  score_proteins(pass.lanes.main.stream(), pass.rows, job);
}

void ProteinHeads::add_terms(TallyJob& job) const {
  job.protein_reconstruction = reconstruction_.data();
  job.protein_kl = kl_.data();
}

void ProteinHeads::backward(const Turn& turn) const {
  const LayerPass& pass = turn.own;
  for (const Head& head : heads_) {
    const Signal input = head.source->output();
    multiply_backward(pass, head.offsets.layer().linear, head.output, input.gradient);
    add_weight_gradient(pass, head.offsets.layer().linear, input.values, head.output);
  }
  for (std::size_t t = 0; t < spec_.tables.size(); ++t) {
    const Matrix& table = spec_.tables[t];
    pass.column_sums.add({table.rows == 1 ? Groups{pass.rows.size()} : pass.groups[batch_column],
                          table_gradients_[t], static_cast<int>(table.columns),
                          pass.order.grid(pass.gradient, table)});
  }
}

}  // namespace syncyte::cuda
