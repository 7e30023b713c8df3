#pragma once

#include <string_view>

namespace syncyte {

inline constexpr std::string_view version = "0.1.0";

}  // namespace syncyte
