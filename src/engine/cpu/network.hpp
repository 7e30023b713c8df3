#pragma once

#include <memory>

#include "engine/cpu/operations/cell_features.hpp"
#include "engine/cpu/operations/gene_encoder.hpp"

namespace syncyte::cpu {

// A plan, run on one block. Every thread of the team makes the same calls, each with its own worker.
class Network {
 public:
  Network(const Capacity& capacity, const LibraryPrior& library_prior);

  // Returns the worker's part of the loss, and delivers its part of the gradient if one is wanted.
  LossTerms run(const Worker& worker, bool follows_labelled);
  // The same for the labelled block that goes before a block of `n_cells`.
  LossTerms run_labelled(const Worker& worker, Index n_cells);

  GeneEncoder& latent_encoder() const { return at<GeneEncoder>(plan_.the<op::DrawLatent>().posterior); }

 private:
  template <class Kind>
  Kind& at(op::Source source) const {
    return dynamic_cast<Kind&>(*steps_[source]);
  }
  std::unique_ptr<Step> make_step(const Operation& operation, const Capacity& capacity,
                                  const LibraryPrior& library_prior);
  void connect(op::Source source, LayerInput& input);
  LossTerms take_steps(std::span<Step* const> steps, const Turn& turn);

  const NetworkPlan& plan_;
  CountsByGene counts_;
  std::optional<EmbeddingGradient> embedding_;
  std::vector<std::unique_ptr<Step>> steps_;  // by operation
  std::vector<Step*> of_all_, of_labelled_;
};

}  // namespace syncyte::cpu
