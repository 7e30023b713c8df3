#pragma once

#include "engine/cpu/layers/dense_layer.hpp"
#include "engine/cpu/operations/step.hpp"

namespace syncyte::cpu {

// op::ScoreProteins, for the worker's own cells.
class ProteinHeads final : public Step {
 public:
  ProteinHeads(const op::ScoreProteins& spec, const Capacity& capacity);

  LayerInput& input(std::size_t head) { return heads_[head].input(); }

  void forward(const Turn& turn, LossTerms& terms) override;
  void backward(const Turn& turn) override;
  void deliver_gradient(const Turn& turn) override;

 private:
  void deliver_table(const Worker& worker, const Matrix& table, const Activations& by_cell);

  const op::ScoreProteins& spec_;
  std::vector<DenseLayer> heads_;
  std::vector<Activations> table_gradients_;  // of each table, by cell
  Activations noise_;                         // a row for each thread
  AlignedVector<float> sums_;                 // a panel of a table, whose rows the threads share out
};

}  // namespace syncyte::cpu
