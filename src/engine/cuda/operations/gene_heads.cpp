#include "engine/cuda/operations/gene_heads.hpp"

namespace syncyte::cuda {

GeneHeads::GeneHeads(DeviceMemory& memory, const op::ScoreCounts& spec, const Feeder& source,
                     const LibraryDraw* library, const CellInputs& inputs, bool has_size_factor,
                     Capacity capacity)
    : spec_(spec),
      source_(source),
      library_(library),
      inputs_(inputs),
      n_genes_(static_cast<int>(spec.scale.linear.matrix.columns)),
      has_size_factor_(has_size_factor),
      rows_(capacity.rows()),
      heads_(memory.plan_grid(rows_, joined_heads(spec).matrix.columns)) {
  for (const Layer& head : spec.heads()) {
    if (head.batch_norm || head.linear.n_one_hot > 0)
      norms_.emplace_back(memory, head, rows_, capacity.blocks);
  }
  if (!norms_.empty()) {
    products_ = memory.plan_grid(rows_, joined_heads(spec).matrix.columns);
    no_bias_ = memory.plan_copy<float>(std::vector<float>(in_whole_vectors(n_genes_)));
  }
  if (spec.dispersion_table) theta_gradient_ = memory.plan_grid(rows_, n_genes_);
  if (n_genes_ > most_kept_genes) spill_ = memory.plan_grid(rows_, n_genes_);
}

// A norm does not write the columns between one head and the next, which the backward products read.
void GeneHeads::start(const Stream& stream) const {
  if (!norms_.empty()) stream.zero(heads_.array.data(), rows_ * heads_.stride);
}

Index GeneHeads::first_column(const LayerPass& pass, const Layer& head) const {
  return pass.order.place_of(head.linear.matrix) - pass.order.place_of(spec_.scale.linear.matrix);
}

Activation::Grids GeneHeads::grids_of(const LayerPass& pass, const Activation& norm) const {
  const Index column = first_column(pass, norm.layer());
  const Grid output = heads_.view().from_column(column);
  return {products_.view().from_column(column), output, output};
}

void GeneHeads::forward(const Turn& turn) const {
  const LayerPass& pass = turn.own;
  multiply_forward(pass, joined_heads(spec_), source_.output().values, norms_.empty() ? heads_ : products_);
  for (const Activation& norm : norms_) norm.forward(pass, grids_of(pass, norm));
  const auto head = [&](const std::optional<Layer>& layer) -> GeneHead {
    if (!layer) return {};
    return {heads_.view().from_column(first_column(pass, *layer)),
            norms_.empty() ? pass.weights_of(layer->linear).bias : no_bias_.data()};
  };
  const auto& table = spec_.dispersion_table;
  const auto column = spec_.dispersion_column;
  score_rows(pass.lanes.main.stream(), pass.rows,
             {spec_.likelihood, n_genes_, has_size_factor_, turn.with_gradient, inputs_.counts(),
              library_ != nullptr ? library_->sizes() : inputs_.scales(), head(spec_.scale),
              head(spec_.dropout), table ? GeneHead{theta_gradient_} : head(spec_.dispersion), spill_,
              table ? pass.order.grid(pass.weights, *table) : Grid{},
              column ? pass.categories.codes + *column : nullptr, pass.categories.n_codes,
              turn.reconstruction, library_ != nullptr ? library_->log_gradients() : nullptr});
}

void GeneHeads::sum_statistics(const Turn& turn) const {
  for (const Activation& norm : norms_) norm.sum_statistics(turn.own);
}

void GeneHeads::backward(const Turn& turn) const {
  const LayerPass& pass = turn.own;
  for (const Activation& norm : norms_) norm.backward(pass, grids_of(pass, norm));
  if (!norms_.empty()) pass.lanes.branch();
  const Signal input = source_.output();
  multiply_backward(pass, joined_heads(spec_), heads_, input.gradient);
  add_weight_gradient(pass, joined_heads(spec_), input.values, heads_);
  for (const Activation& norm : norms_) norm.sum_affine_gradient(pass);
  if (!spec_.dispersion_table) return;
  const auto column = spec_.dispersion_column;
  pass.column_sums.add({column ? pass.groups[*column] : Groups{pass.rows.size()}, theta_gradient_, n_genes_,
                        pass.order.grid(pass.gradient, *spec_.dispersion_table)});
}

}  // namespace syncyte::cuda
