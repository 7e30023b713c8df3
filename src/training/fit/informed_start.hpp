#pragma once

#include "training/data/background_prior.hpp"
#include "training/data/count_profile.hpp"

namespace syncyte {

// Turns scvi-tools' random draw of the weights into a model that already predicts the mean cell.
void inform_start(const NetworkPlan& plan, const CountProfile& profile, std::span<float> weights);

// The same for totalVI's proteins, each of which starts with its own background and foreground.
void inform_proteins(const op::ScoreProteins& proteins, std::span<const TwoLevels> levels,
                     std::span<float> weights);

}  // namespace syncyte
