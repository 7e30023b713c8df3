#pragma once

#include "atlas/counts/row_reader.hpp"

namespace syncyte {

// "log-normalised" or "normalised" if some cells' values bear the marks of that, and nothing otherwise. Being
// fractional is no such mark: counts are fractional after the removal of ambient RNA.
std::optional<std::string_view> detect_normalization(std::span<const std::vector<float>> cells);

// Collective over the world. Refuses an input with chosen cells whose values look normalised.
void require_raw_counts(const Inputs& inputs, const CellSelection& cells, const DataContext& context);

}  // namespace syncyte
