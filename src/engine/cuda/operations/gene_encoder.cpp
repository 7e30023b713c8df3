#include "engine/cuda/operations/gene_encoder.hpp"

namespace syncyte::cuda {

GeneEncoder::GeneEncoder(DeviceMemory& memory, const op::EncodeGenes& spec, bool takes_labelled,
                         const CellInputs& inputs, Capacity capacity)
    : spec_(spec),
      takes_labelled_(takes_labelled),
      inputs_(inputs),
      stack_(memory, spec.encoder.layers, capacity.rows(), capacity.blocks),
      head_(memory, capacity.rows(), 2 * spec.width()),
      feature_gradient_(memory.plan_grid(capacity.rows(), spec.encoder.layers[0].linear.n_dense)) {}

GeneJob GeneEncoder::gene_job(const LayerPass& pass) const {
  const Linear& first = spec_.encoder.layers[0].linear;
  const CellFacts facts = inputs_.facts(pass);
  return {.n_genes = static_cast<int>(first.n_genes),
          .n_features = static_cast<int>(first.n_dense) - facts.n_proteins,
          .rows = inputs_.counts(),
          .facts = facts,
          .weights = pass.weights_of(first).inputs,
          .width = static_cast<int>(first.matrix.columns),
          .out = stack_.first_linear().values,
          .divides_by_mean = spec_.divides_by_mean};
}

SmallMap GeneEncoder::head_map(const LayerPass& pass) const {
  return small_map(pass, spec_.encoder.head, stack_.output(), head_);
}

void GeneEncoder::forward(const Turn& turn) const {
  const LayerPass& pass = pass_of(turn);
  if (runs_gene_job_) gather_genes(pass.lanes.main.stream(), pass.rows.size(), gene_job(pass));
  stack_.forward(pass);
}

void GeneEncoder::backward(const Turn& turn) const {
  const LayerPass& pass = pass_of(turn);
  pass.lanes.branch();
  add_weight_gradient(pass, spec_.encoder.head, stack_.output().values, head_.gradient);
  stack_.backward(pass, inputs_.dense());
  if (!spec_.takes_features || !inputs_.has_embedding()) return;
  map_rows_backward(pass.lanes.main.stream(), pass.rows.size(),
                    stack_.first_map(pass, {.gradient = feature_gradient_}));
  inputs_.add_embedding_gradient(pass, feature_gradient_, 0);
}

}  // namespace syncyte::cuda
