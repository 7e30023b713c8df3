#pragma once

#include <ATen/core/Tensor.h>

#include <map>

#include "engine/engine.hpp"

namespace syncyte {

// A tensor over `values`, which are in the memory of `gpu` if there is one.
at::Tensor view_of(std::span<const float> values, std::optional<int> gpu);

// A model on one block, written as its mathematics for autograd to differentiate.
class TorchModel {
 public:
  // `weights` is the flat buffer; its type sets that of all the arithmetic. `is_paired` is for a block and
  // its labelled block, which share the statistics of the layers that both pass through.
  TorchModel(const EngineSetup& setup, at::Tensor weights, const Block& block, const Pass& pass,
             bool is_paired = false);

  // [cells, outputs] each.
  struct Normal {
    at::Tensor mean;
    at::Tensor variance;
  };
  Normal encode(const op::EncodeGenes& spec);

  // Scalars: sums over the block's cells.
  struct Losses {
    at::Tensor reconstruction;
    at::Tensor kl_latent;
    at::Tensor kl_library;
    at::Tensor proteins;   // their part of the reconstruction
    at::Tensor adversary;  // with its weight
  };
  Losses losses();

  // Scalars: means over the block's cells, all of which are labelled.
  struct Classification {
    at::Tensor cross_entropy;
    at::Tensor accuracy;
  };
  Classification classification();

 private:
  // What a stack's rows are: cells, in layers that labelled blocks use or not, or each cell with each class.
  enum class Rows : std::uint8_t { shared, own, by_class };

  at::Tensor constant(std::span<const float> values, at::IntArrayRef shape) const;
  at::Tensor matrix(const Matrix& place) const;
  at::Tensor codes(Index column) const;
  at::Tensor with_cell_features(const at::Tensor& x) const;
  at::Tensor linear(const Linear& place, const at::Tensor& x, Rows rows = Rows::own) const;
  at::Tensor batch_norm(const BatchNorm& norm, const at::Tensor& x, Rows rows);
  at::Tensor stack(const std::vector<Layer>& layers, at::Tensor x, Rows rows);
  at::Tensor head_after_stack(const Encoder& part, const at::Tensor& x, Rows rows);
  void add_class_terms(const ClassParts& parts, const Normal& qz, const at::Tensor& z, Losses& losses);
  void add_protein_terms(const op::ScoreProteins& spec, Losses& losses);
  at::Tensor adversary_losses(const Encoder& classifier, const at::Tensor& z);
  at::Tensor gene_head(const Layer& head, const at::Tensor& x);
  at::Tensor log_theta(const at::Tensor& hidden);
  at::Tensor log_likelihood(const at::Tensor& hidden, const at::Tensor& mu);

  // [rows, width], where draw(noise, cell, row) fills a row.
  template <class Draw>
  at::Tensor noise(Index width, Rows rows, const Draw& draw) const;
  at::Tensor draw_from(const Normal& normal, Rows rows) const;

  const EngineSetup& setup_;
  const NetworkPlan& layout_;
  at::Tensor weights_;
  const Block& block_;
  Pass pass_;
  bool is_paired_;
  at::Tensor counts_;  // [cells, genes]
  at::Tensor proteins_;
  std::map<op::Source, at::Tensor> outputs_;  // of the operations that heads take
};

}  // namespace syncyte
