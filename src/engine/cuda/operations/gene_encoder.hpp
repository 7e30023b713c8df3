#pragma once

#include "engine/cuda/operations/cell_inputs.hpp"

namespace syncyte::cuda {

// op::EncodeGenes, up to its last hidden layer. The draw's kernel takes each row through the head.
class GeneEncoder final : public Step {
 public:
  GeneEncoder(DeviceMemory& memory, const op::EncodeGenes& spec, bool takes_labelled,
              const CellInputs& inputs, Capacity capacity);

  // From now on the caller runs the gene job, as the kernel that reads the cells does.
  void leave_gene_job() { runs_gene_job_ = false; }
  GeneJob gene_job(const LayerPass& pass) const;
  SmallMap head_map(const LayerPass& pass) const;
  const op::EncodeGenes& spec() const { return spec_; }
  const LayerPass& pass_of(const Turn& turn) const { return takes_labelled_ ? turn.all : turn.own; }

  void forward(const Turn& turn) const override;
  void sum_statistics(const Turn& turn) const override { stack_.sum_statistics(pass_of(turn)); }
  void backward(const Turn& turn) const override;

 private:
  const op::EncodeGenes& spec_;
  bool takes_labelled_;
  bool runs_gene_job_ = true;
  const CellInputs& inputs_;
  Stack stack_;
  DeviceSignal head_;
  DeviceGrid feature_gradient_;
};

}  // namespace syncyte::cuda
