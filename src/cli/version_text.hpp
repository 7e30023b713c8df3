#pragma once

#include <string>

namespace syncyte::cli {

// What --version prints: "syncyte X.Y.Z", then the engines that load here, the libraries and the SIMD target.
std::string version_text();

}  // namespace syncyte::cli
