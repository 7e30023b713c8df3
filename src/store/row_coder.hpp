#pragma once

#include <utility>

#include "syncyte/store/count_reader.hpp"

namespace syncyte {

// One thread's way from rows as a file has them to coded records.
class RowCoder {
 public:
  // `gene_map` gives each stored gene's place among the selected, or -1.
  explicit RowCoder(std::span<const std::int32_t> gene_map);

  // Drops zeros and unselected genes, sorts, and sums repeated genes as SciPy does. The genes must be in
  // range. The result lasts until the next call, and may be the input.
  CountRow tidy(std::span<const std::int32_t> genes, std::span<const float> values);
  void add(Index cell, CountRow row, const CountCode& code);

  // Moves what was added to the end of `records`, and returns its totals.
  CountTotals flush(Bytes& records);

 private:
  Index sort_and_merge(Index n);

  std::span<const std::int32_t> gene_map_;
  bool keeps_all_genes_;
  std::vector<std::int32_t> genes_;
  std::vector<float> counts_;
  std::vector<std::pair<std::int32_t, float>> pairs_;
  Bytes coded_;
  Bytes records_;
  CountTotals totals_;
};

}  // namespace syncyte
