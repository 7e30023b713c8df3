#pragma once

#include <array>

#include "syncyte/core/count_code.hpp"

namespace syncyte {

// Of some counts of one gene. For whole counts each is exact, so the order of adding does not matter.
struct CountSums {
  double n = 0;
  double sum = 0;
  double squares = 0;

  void add(double count) {
    ++n;
    sum += count;
    squares += count * count;
  }
};

// One rank's counts of one batch, by gene. The method caps counts at a limit that is known only once all are
// read. Few pass it, so each gene's largest are kept, and a second reading is seldom needed.
class GeneTally {
 public:
  explicit GeneTally(Index n_genes) : totals_(n_genes), largest_(n_genes) {}

  // Threads may add at once if their genes differ.
  void add(CountRow row) {
    for (std::size_t i = 0; i < row.genes.size(); ++i) {
      const float count = row.counts[i];
      Total& total = totals_[row.genes[i]];
      total.sum += count;
      total.squares += double{count} * count;
      if (count > total.least_kept) [[unlikely]]
        total.least_kept = keep(largest_[row.genes[i]], count);
    }
  }

  double sum(Index gene) const { return totals_[gene].sum; }
  double squares(Index gene) const { return totals_[gene].squares; }

  // Adds the counts above `cap`. False if some of those may not have been kept.
  bool add_above(Index gene, double cap, CountSums& above) const {
    for (const float count : largest_[gene]) {
      if (count > cap) above.add(count);
    }
    return totals_[gene].least_kept <= cap;
  }

 private:
  using Largest = std::array<float, 16>;  // falling
  struct Total {
    double sum = 0;
    double squares = 0;
    float least_kept = 0;
  };

  static float keep(Largest& largest, float count) {
    std::size_t place = largest.size() - 1;
    for (; place > 0 && largest[place - 1] < count; --place) largest[place] = largest[place - 1];
    largest[place] = count;
    return largest.back();
  }

  std::vector<Total> totals_;
  std::vector<Largest> largest_;

 public:
  static constexpr Index bytes_per_gene = sizeof(Total) + sizeof(Largest);
};

}  // namespace syncyte
