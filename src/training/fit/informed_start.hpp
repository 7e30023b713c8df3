#pragma once

#include "training/data/count_profile.hpp"

namespace syncyte {

// Turns scvi-tools' random draw of the weights into a model that already predicts the mean cell.
void inform_start(const NetworkPlan& plan, const CountProfile& profile, std::span<float> weights);

}  // namespace syncyte
