#pragma once

#include "core/portable.hpp"

namespace syncyte {

// Sums over cells.
struct LossTerms {
  double cells = 0;
  double reconstruction = 0;
  double kl_latent = 0;
  double kl_library = 0;
  // For each cell of a block that had labelled cells with it: 1, their mean cross-entropy, their accuracy.
  double classified = 0;
  double classification = 0;
  double correct = 0;
  double proteins = 0;  // their part of the reconstruction, which the KL weight damps

  SYNCYTE_PORTABLE double kl() const { return kl_latent + kl_library; }
  // Without the classification.
  SYNCYTE_PORTABLE double loss(double kl_weight) const {
    return reconstruction + (kl_weight - 1) * proteins + kl_weight * kl_latent + kl_library;
  }

  SYNCYTE_PORTABLE LossTerms& operator+=(const LossTerms& other) {
    cells += other.cells;
    reconstruction += other.reconstruction;
    kl_latent += other.kl_latent;
    kl_library += other.kl_library;
    classified += other.classified;
    classification += other.classification;
    correct += other.correct;
    proteins += other.proteins;
    return *this;
  }
};

// Of both of the adversary's losses.
SYNCYTE_PORTABLE inline float adversary_weight(float kl_weight) {
  return kl_weight < 1 ? 1 - kl_weight : 0;
}

// What a classifier's cross-entropy wants for a class: the cell's own, or else any other alike.
SYNCYTE_PORTABLE inline float wanted_probability(bool is_own, bool wants_own, int n_classes) {
  if (is_own != wants_own) return 0;
  return wants_own ? 1 : 1 / static_cast<float>(n_classes - 1);
}

struct StepSums {
  LossTerms terms;
  double weighted_loss = 0;  // at each step's own KL weight
};

}  // namespace syncyte
