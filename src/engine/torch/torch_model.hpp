#pragma once

#include <ATen/core/Tensor.h>

#include "syncyte/engine/engine.hpp"

namespace syncyte {

// A tensor over `values`, which are in the memory of `gpu` if there is one.
at::Tensor view_of(std::span<const float> values, std::optional<int> gpu);

// scVI on one block, written as its mathematics for autograd to differentiate.
class TorchModel {
 public:
  // `weights` is the flat buffer; its type sets that of all the arithmetic.
  TorchModel(const EngineSetup& setup, at::Tensor weights, const Block& block, const Pass& pass);

  // [cells, outputs] each.
  struct Normal {
    at::Tensor mean;
    at::Tensor variance;
  };
  Normal encode(const Encoder& encoder);

  // Scalars: sums over the block's cells.
  struct Losses {
    at::Tensor reconstruction;
    at::Tensor kl_latent;
    at::Tensor kl_library;
  };
  Losses losses();

 private:
  at::Tensor constant(std::span<const float> values, at::IntArrayRef shape) const;
  at::Tensor matrix(const Matrix& place) const;
  at::Tensor codes(Index column) const;
  at::Tensor with_cell_features(const at::Tensor& x) const;
  at::Tensor linear(const Linear& place, const at::Tensor& x) const;
  at::Tensor batch_norm(const BatchNorm& norm, const at::Tensor& x);
  at::Tensor stack(const std::vector<Layer>& layers, at::Tensor x);
  at::Tensor log_theta(const at::Tensor& hidden) const;
  at::Tensor log_likelihood(const at::Tensor& hidden, const at::Tensor& mu) const;

  // [cells, width], where draw(cell, row) fills a cell's row.
  template <class Draw>
  at::Tensor noise(Index width, const Draw& draw) const;

  const EngineSetup& setup_;
  const ParameterLayout& layout_;
  at::Tensor weights_;
  const Block& block_;
  const Pass& pass_;
  at::Tensor counts_;  // [cells, genes]
};

}  // namespace syncyte
