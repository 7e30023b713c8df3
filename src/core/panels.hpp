#pragma once

#include "core/range.hpp"

namespace syncyte {

// A matrix is stored as panels of this many columns, each panel row by row. 128 rows of a panel fill a
// level-1 cache, so the kernels work on the weights where they lie and nothing is ever repacked.
inline constexpr Index panel_width = 64;

}  // namespace syncyte
