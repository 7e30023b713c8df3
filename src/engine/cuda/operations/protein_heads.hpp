#pragma once

#include "engine/cuda/operations/cell_inputs.hpp"

namespace syncyte::cuda {

// op::ScoreProteins
class ProteinHeads final : public Step {
 public:
  // `sources` are by head.
  ProteinHeads(DeviceMemory& memory, const op::ScoreProteins& spec, std::span<const Feeder* const> sources,
               const CellInputs& inputs, Capacity capacity);

  void forward(const Turn& turn) const override;
  void add_terms(TallyJob& job) const override;
  // The side lane must already follow `forward`.
  void backward(const Turn& turn) const override;

 private:
  struct Head {
    const Feeder* source;
    Activation offsets;  // adds the bias and the one-hots
    DeviceGrid product;
    DeviceGrid output;  // and then its gradient
  };

  const op::ScoreProteins& spec_;
  const CellInputs& inputs_;
  std::vector<Head> heads_;
  std::vector<DeviceGrid> table_gradients_;  // of each table, by row
  DeviceArray<float> reconstruction_, kl_;
};

}  // namespace syncyte::cuda
