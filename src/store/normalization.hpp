#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace syncyte {

// "log-normalised" or "normalised" if some cells' values bear the marks of that, and nothing otherwise. Being
// fractional is no such mark: counts are fractional after the removal of ambient RNA.
std::optional<std::string_view> detect_normalization(std::span<const std::vector<float>> cells);

}  // namespace syncyte
