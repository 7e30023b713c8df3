#pragma once

#include "engine/engine.hpp"

namespace syncyte {

// What scvi-tools' get_latent_representation gives: the mean of q(z | x), or for a logistic normal the mean
// of softmax(z) over 5,000 draws. All cells share the draws, so a cell's result depends on that cell alone.
class LatentSummary {
 public:
  LatentSummary(const ModelOptions& options, Index seed);

  // Replaces the means, which like the variances are [cells, n_latent].
  void apply(std::span<float> means, std::span<const float> variances, ThreadTeam& team) const;

 private:
  void average_softmax(std::span<float> mean, std::span<const float> variance) const;

  Index n_latent_;
  std::vector<float> draws_;
};

// The same for the cells of an engine.
class LatentEncoder {
 public:
  LatentEncoder(Engine& engine, const ModelOptions& options, Index seed, ThreadTeam& team);

  Index n_latent() const { return n_latent_; }
  Index blocks_at_once() const { return engine_.encoded_blocks(); }
  // [cells, n_latent], until the next call.
  std::span<const float> encode(CellList cells);

 private:
  Engine& engine_;
  ThreadTeam& team_;
  Index n_latent_;
  LatentSummary summary_;
  std::vector<float> means_;
  std::vector<float> variances_;
};

}  // namespace syncyte
