#include "engine/cuda/operations/cell_inputs.hpp"

namespace syncyte::cuda {

CellInputs::CellInputs(DeviceMemory& memory, const NetworkPlan& plan, Index rows, Index nonzeros,
                       Index dense_rows)
    : plan_(plan),
      entries_(memory.plan<Range>(rows)),
      genes_(memory.plan<int>(nonzeros)),
      codes_(memory.plan<int>(rows * plan.data.n_code_columns())),
      counts_(memory.plan<float>(nonzeros)),
      log_counts_(memory.plan<float>(nonzeros)),
      continuous_(memory.plan<float>(rows * plan.data.n_continuous)),
      proteins_(memory.plan<float>(rows * plan.data.n_proteins)),
      scales_(memory.plan<float>(rows)) {
  if (const auto* const encode = plan.find<op::EncodeGenes>())
    dense_ = memory.plan_grid(dense_rows, encode->encoder.layers[0].linear.bias_row());
  std::vector<int> one_hots;
  for (const OneHot& one_hot : plan.one_hots)
    one_hots.insert(one_hots.end(), {static_cast<int>(one_hot.column), static_cast<int>(one_hot.first_row)});
  one_hots_ = memory.plan_copy<int>(one_hots);
}

CategoryRows CellInputs::categories() const {
  return {codes_.data(), static_cast<int>(plan_.data.n_code_columns()), one_hots_.data(),
          static_cast<int>(plan_.one_hots.size())};
}

CellFacts CellInputs::facts(const LayerPass& pass) const {
  return {static_cast<int>(plan_.data.n_code_columns()),
          static_cast<int>(plan_.data.n_continuous),
          codes_.data(),
          continuous_.data(),
          plan_.embedding ? pass.order.grid(pass.weights, *plan_.embedding) : Grid{},
          static_cast<int>(plan_.data.n_proteins),
          proteins_.data()};
}

void CellInputs::add_embedding_gradient(const LayerPass& pass, Grid input_gradient, int first_feature) const {
  // Another map's part may be waiting, and no two sums of a launch may add to the same place.
  pass.column_sums.flush();
  pass.lanes.branch();
  pass.column_sums.add({pass.groups[batch_column], input_gradient, embedding_width,
                        pass.order.grid(pass.gradient, plan_.embedding.value()),
                        first_feature + static_cast<int>(plan_.data.n_continuous)});
}

}  // namespace syncyte::cuda
