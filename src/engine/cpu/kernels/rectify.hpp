#pragma once

#include "engine/cpu/kernels/links.hpp"

namespace syncyte::cpu {

// Lists the units that ReLU and dropout leave, with their values times `factor`, and returns how many. A NaN
// is left too, so that it reaches the loss. `values` and `kept` are padded to whole panels, and the outputs
// have room for `n` rounded up to vector_slack.
Index list_active_units(const float* values, const std::uint8_t* kept, float factor, Index n,
                        std::int32_t* units, float* outputs);

}  // namespace syncyte::cpu
