#pragma once

#include <cstdint>
#include <string>
#include <variant>

namespace syncyte {

// A category keeps its type: to scvi-tools the integer 1 is not the string "1".
using Category = std::variant<bool, std::int64_t, double, std::string>;

}  // namespace syncyte
