#pragma once

#include "network/tensors.hpp"

namespace syncyte {

// Freezes the weights and running statistics at which `masks` are 0. A tensor that has no mask trains.
// Refuses, with a clause such as "it trains only part of X", masks that split what is updated together: the
// weights from one input of a layer, or those from its genes.
void freeze_by_masks(NetworkPlan& plan, std::vector<Tensor> masks);

}  // namespace syncyte
