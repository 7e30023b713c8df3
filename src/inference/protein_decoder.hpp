#pragma once

#include <cmath>

#include "cells/registry.hpp"
#include "engine/gpu_evaluator.hpp"

namespace syncyte {

// What totalVI says of each protein in each cell. A batch that never had a protein has taught the decoder
// nothing of it, so there the cell is decoded as the batch with the widest panel among those that had it.
class ProteinDecoder {
 public:
  explicit ProteinDecoder(const ProteinRegistry& proteins);

  // As [draws, proteins]. Any thread may call it, with its own evaluator.
  void decode(Evaluator& evaluator, Draws draws, const DataShape& shape,
              std::vector<ProteinLevel>& levels) const;

 private:
  const ProteinRegistry& proteins_;
  std::map<std::int32_t, std::vector<Index>> proteins_of_stand_in_;
};

// scvi-tools' denoised expression: the foreground, times its probability. `noise` is a standard normal draw.
inline float denoised(const ProteinLevel& level, float noise) {
  return std::exp(level.background + level.deviation * noise) * level.fold * level.foreground_probability;
}
// Its mean over the noise.
inline float mean_denoised(const ProteinLevel& level) {
  return denoised(level, level.deviation / 2);
}

}  // namespace syncyte
