#include <cmath>

#include "atlas/inputs/inputs.hpp"

namespace syncyte {

void CellTally::add(Index cell, std::span<const float> counts) {
  constexpr std::size_t n_telling = 6;
  constexpr std::size_t most_runs = 256;
  if (counts.empty()) ++n_empty;
  if (counts.size() < n_telling) return;
  const auto n =
      std::ranges::count_if(counts.first(n_telling), [](float value) { return value == std::trunc(value); });
  if (std::cmp_equal(n, n_telling)) ++n_whole;
  if (n == 0) ++n_fractional;
  if (!std::exchange(was_fractional_, n == 0) && n == 0 && fractional_cells.size() < most_runs)
    fractional_cells.push_back(cell);
}

}  // namespace syncyte
