#pragma once

#include "engine/cuda/operations/step.hpp"

namespace syncyte::cuda {

// A pass's counts and covariates.
class CellInputs {
 public:
  // `nonzeros` are those of all the rows. The dense form is only for gradients, so it may have no rows.
  CellInputs(DeviceMemory& memory, const NetworkPlan& plan, Index rows, Index nonzeros, Index dense_rows);

  SparseRows counts() const { return {entries_.data(), genes_.data(), counts_.data(), log_counts_.data()}; }
  // The encoders' inputs: the genes, the proteins, and then the features if the encoders take them, as all do
  // or none.
  Grid dense() const { return dense_; }
  // By row: the size factor or the observed library size; NaN if the row is damaged.
  float* scales() const { return scales_.data(); }
  CategoryRows categories() const;
  CellFacts facts(const LayerPass& pass) const;

  bool has_embedding() const { return plan_.embedding.has_value(); }
  // From the gradient of a map's inputs, of which the features are those from `first_feature` on.
  void add_embedding_gradient(const LayerPass& pass, Grid input_gradient, int first_feature) const;

 private:
  const NetworkPlan& plan_;
  DeviceArray<Range> entries_;
  DeviceArray<int> genes_, codes_, one_hots_;
  DeviceArray<float> counts_, log_counts_, continuous_, proteins_, scales_;
  DeviceGrid dense_;
};

}  // namespace syncyte::cuda
