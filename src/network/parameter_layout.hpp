#pragma once

#include "network/plan.hpp"

namespace syncyte {

// A plan, with the members by which programs written against version 0.1 find the parts of scVI and scANVI.
// Nothing in syncyte reads them.
struct ParameterLayout : NetworkPlan {
  ParameterLayout(const ModelOptions& model_options, DataShape data_shape, bool with_unused = false);

  Encoder z_encoder;
  std::optional<Encoder> l_encoder;
  std::vector<Layer> decoder;
  Linear scale_head;
  std::optional<Linear> dropout_head;
  std::optional<Linear> dispersion_head;
  std::optional<Matrix> dispersion;
  std::optional<ClassParts> scanvi;

  // Every stack of layers, with its head. The decoder's is the scale head.
  std::vector<Encoder> stacks() const;
  std::optional<Index> dispersion_column() const { return the<op::ScoreCounts>().dispersion_column; }
};

}  // namespace syncyte
