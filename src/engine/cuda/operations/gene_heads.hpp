#pragma once

#include "engine/cuda/operations/draws.hpp"

namespace syncyte::cuda {

// op::ScoreCounts. The heads are one product, and one kernel goes from their outputs to their gradients.
class GeneHeads final : public Step {
 public:
  GeneHeads(DeviceMemory& memory, const op::ScoreCounts& spec, const Feeder& source,
            const LibraryDraw* library, const CellInputs& inputs, bool has_size_factor, Capacity capacity);

  void start(const Stream& stream) const override;
  void forward(const Turn& turn) const override;
  void sum_statistics(const Turn& turn) const override;
  // The side lane must already follow `forward`.
  void backward(const Turn& turn) const override;

 private:
  // Among the joined heads.
  Index first_column(const LayerPass& pass, const Layer& head) const;
  Activation::Grids grids_of(const LayerPass& pass, const Activation& norm) const;

  const op::ScoreCounts& spec_;
  const Feeder& source_;
  const LibraryDraw* library_;  // or null
  const CellInputs& inputs_;
  int n_genes_;
  bool has_size_factor_;
  Index rows_;
  std::vector<Activation> norms_;  // of each head that has batch norm or one-hots, as all have or none
  DeviceGrid products_;            // before those
  DeviceArray<float> no_bias_;     // zeros, since those add the bias
  DeviceGrid heads_, theta_gradient_, spill_;
};

}  // namespace syncyte::cuda
