#pragma once

#include "engine/cpu/kernels/panel.hpp"
#include "engine/protein_inputs.hpp"

namespace syncyte::cpu {

// Some of one cell's proteins. No array needs room past them.
struct ProteinRun {
  Index size = 0;
  const float* counts = nullptr;
  const float* noise = nullptr;
  ByProteinInput<const float*> inputs{};
  ByProteinInput<float*> gradients{};
  float scale = 1;  // of the gradients
};

struct ProteinSums {
  double reconstruction = 0;
  double kl = 0;
};

// Writes the gradients, and adds to the sums.
void score_proteins(const ProteinRun& run, ProteinSums& sums);

}  // namespace syncyte::cpu
