#include "trunk.hpp"

namespace syncyte::cuda {

Trunk::Trunk(DeviceMemory& memory, const ParameterLayout& layout, const Capacity& capacity)
    : layout_(layout),
      encoder_(memory, layout.z_encoder.layers, capacity.encoded_blocks * capacity.block_rows,
               capacity.encoded_blocks),
      decoder_(memory, layout.decoder, capacity.decoded_blocks * capacity.block_rows,
               capacity.decoded_blocks),
      genes_(memory.plan<int>(capacity.nonzeros)),
      counts_(memory.plan<float>(capacity.nonzeros)),
      log_counts_(memory.plan<float>(capacity.nonzeros)),
      decoder_input_(memory, capacity.decoded_blocks * capacity.block_rows,
                     layout.decoder[0].linear.n_dense) {
  const Index rows = capacity.encoded_blocks * capacity.block_rows;
  std::vector<int> one_hots;
  for (const OneHot& one_hot : layout.one_hots)
    one_hots.insert(one_hots.end(), {static_cast<int>(one_hot.column), static_cast<int>(one_hot.first_row)});
  one_hots_ = memory.plan_copy<int>(one_hots);
  entries_ = memory.plan<Range>(rows);
  codes_ = memory.plan<int>(rows * layout.data.n_code_columns());
  continuous_ = memory.plan<float>(rows * layout.data.n_continuous);
  kl_ = memory.plan<float>(rows);
  posteriors_ = memory.plan<float>(2 * rows * layout.options.n_latent);
  latent_head_ = {memory, rows, 2 * layout.options.n_latent};
}

CategoryRows Trunk::categories() const {
  return {codes_.data(), static_cast<int>(layout_.data.n_code_columns()), one_hots_.data(),
          static_cast<int>(layout_.one_hots.size())};
}

CellFacts Trunk::facts(const LayerPass& pass) const {
  return {static_cast<int>(layout_.data.n_code_columns()), static_cast<int>(layout_.data.n_continuous),
          codes_.data(), continuous_.data(),
          layout_.embedding ? pass.order.grid(pass.weights, *layout_.embedding) : Grid{}};
}

GeneJob Trunk::gene_job(const LayerPass& pass) const {
  const Linear& first = layout_.z_encoder.layers[0].linear;
  return {.n_genes = static_cast<int>(first.n_genes),
          .n_features = static_cast<int>(first.n_dense),
          .rows = counts(),
          .facts = facts(pass),
          .weights = pass.weights_of(first).inputs,
          .width = static_cast<int>(first.matrix.columns),
          .out = encoder_.first_linear().values};
}

LatentJob Trunk::latent_job(const LayerPass& pass) const {
  return {static_cast<int>(layout_.options.n_latent),
          layout_.options.var_activation,
          small_map(pass, layout_.z_encoder.head, encoder_.output(), latent_head_),
          decoder_.first_map(pass, decoder_input_),
          facts(pass),
          kl_.data()};
}

void Trunk::finish_encoding(const LayerPass& pass, std::span<float> means, std::span<float> variances) {
  const Stream& stream = pass.lanes.main.stream();
  encoder_.forward(pass);
  write_posteriors(stream, static_cast<int>(std::ssize(means) / layout_.options.n_latent), latent_job(pass),
                   posteriors_.data());
  downloaded_.resize(2 * means.size());
  stream.download(posteriors_.data(), std::span(downloaded_));
  std::ranges::copy(std::span(downloaded_).first(means.size()), means.begin());
  std::ranges::copy(std::span(downloaded_).last(means.size()), variances.begin());
}

}  // namespace syncyte::cuda
