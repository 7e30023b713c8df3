#pragma once

#include "layers.hpp"

namespace syncyte::cuda {

// A network from its genes to the last layer of its decoder, as training and evaluation share it: the arrays,
// and the jobs that work on them.
class Trunk {
 public:
  struct Capacity {
    Index block_rows;
    Index encoded_blocks;
    Index decoded_blocks;
    Index nonzeros;  // of all the rows
  };

  Trunk(DeviceMemory& memory, const ParameterLayout& layout, const Capacity& capacity);

  const Stack& encoder() const { return encoder_; }
  const Stack& decoder() const { return decoder_; }
  SparseRows counts() const { return {entries_.data(), genes_.data(), counts_.data(), log_counts_.data()}; }
  CategoryRows categories() const;
  CellFacts facts(const LayerPass& pass) const;
  GeneJob gene_job(const LayerPass& pass) const;
  LatentJob latent_job(const LayerPass& pass) const;

  // After the gene job: takes the rest of the encoder, and waits for the first cells' means and variances.
  void finish_encoding(const LayerPass& pass, std::span<float> means, std::span<float> variances);

 private:
  const ParameterLayout& layout_;
  Stack encoder_;
  Stack decoder_;
  DeviceArray<Range> entries_;
  DeviceArray<int> genes_, codes_, one_hots_;
  DeviceArray<float> counts_, log_counts_, continuous_, kl_, posteriors_;
  DeviceSignal latent_head_, decoder_input_;
  std::vector<float> downloaded_;
};

}  // namespace syncyte::cuda
