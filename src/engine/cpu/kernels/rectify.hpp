#pragma once

#include "engine/cpu/kernels/links.hpp"

namespace syncyte::cpu {

// Lists the values that are above zero, and their units, and returns how many. A NaN is listed too, so that
// it reaches the loss. Each array has room for `n` rounded up to vector_slack.
Index list_active_units(const float* values, Index n, std::int32_t* units, float* outputs);

}  // namespace syncyte::cpu
