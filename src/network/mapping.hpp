#pragma once

#include "network/plan.hpp"

// A reference's network, made ready for a query by scArches.
namespace syncyte {

// `plan` is `reference` with more categories at the ends of its columns. Its weights, which have their
// initial values, then compute for the old categories just what the reference's do.
void carry_over_weights(const NetworkPlan& reference, std::span<const float> reference_weights,
                        const NetworkPlan& plan, std::span<float> weights);

// Leaves to train what scArches does. The encoder's rows for the categories of `reference` train only with
// `train_shared`, as they would move its cells.
void freeze_for_mapping(NetworkPlan& plan, const DataShape& reference, bool train_shared);

}  // namespace syncyte
