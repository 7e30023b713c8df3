#pragma once

#include <array>
#include <bit>

#include "cells/count_code.hpp"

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
  struct Total {
    double sum = 0;
    double squares = 0;
    std::array<float, 16> largest{};  // falling
  };

 public:
  static constexpr Index bytes_per_gene = sizeof(std::uint64_t) + sizeof(Total);

  explicit GeneTally(Index n_genes) : words_(n_genes), totals_(n_genes) {}

  // Threads may add at once if their genes differ.
  void add(CountRow row) {
    std::uint64_t* const words = words_.data();
    std::array<std::int32_t, 256> wholes;
    for (std::size_t first = 0; first < row.genes.size(); first += wholes.size()) {
      const std::size_t size = std::min(wholes.size(), row.genes.size() - first);
      const std::int32_t* const genes = row.genes.data() + first;
      const float* const counts = row.counts.data() + first;
      // A loop of its own, which the compiler vectorises.
      for (std::size_t i = 0; i < size; ++i) wholes[i] = small_whole(counts[i]);
      for (std::size_t i = 0; i < size; ++i) {
        const std::uint64_t word = words[genes[i]];
        const auto whole = static_cast<std::uint64_t>(wholes[i]);
        const auto bound = static_cast<std::int32_t>(word & 0x800000FFU);
        if (bound >= wholes[i]) [[likely]] {
          words[genes[i]] = word + (whole * whole << 32U | whole << 8U);
        } else {
          add_slowly(genes[i], counts[i]);
        }
      }
    }
  }

  double sum(Index gene) const {
    return totals_[gene].sum + static_cast<double>(words_[gene] >> 8U & 0xFFFFFFU);
  }
  double squares(Index gene) const {
    return totals_[gene].squares + static_cast<double>(words_[gene] >> 32U);
  }

  // Adds the counts above `cap`. False if some of those may not have been kept.
  bool add_above(Index gene, double cap, CountSums& above) const {
    for (const float count : totals_[gene].largest) {
      if (count > cap) above.add(count);
    }
    return totals_[gene].largest.back() <= cap;
  }

 private:
  static constexpr float small_counts = 256;

  // The count if it is small and whole, and otherwise 256 or more. Positive floats are ordered as their bits
  // are.
  static std::int32_t small_whole(float count) {
    const auto bits =
        std::min(std::bit_cast<std::int32_t>(count) & 0x7FFFFFFF, std::bit_cast<std::int32_t>(small_counts));
    const auto whole = static_cast<std::int32_t>(std::bit_cast<float>(bits));
    return whole | static_cast<std::int32_t>(static_cast<float>(whole) != count) << 8;
  }

  // It also empties the gene's word into its total.
  [[gnu::noinline]] void add_slowly(Index gene, float count) {
    Total& total = totals_[gene];
    total.sum = sum(gene) + count;
    total.squares = squares(gene) + double{count} * count;
    if (count > total.largest.back()) {
      std::size_t place = total.largest.size() - 1;
      for (; place > 0 && total.largest[place - 1] < count; --place)
        total.largest[place] = total.largest[place - 1];
      total.largest[place] = count;
    }
    words_[gene] = static_cast<std::uint64_t>(std::min(total.largest.back(), small_counts - 1));
  }

  // Nearly all counts are small, whole and not among the largest, and touch only these, which fit a core's
  // cache. Bits 0 to 7 hold the largest count that is such, 8 to 31 a sum, and the rest a sum of squares. Bit
  // 31 sends the next count the slow way, before either sum can overflow.
  std::vector<std::uint64_t> words_;
  std::vector<Total> totals_;
};

}  // namespace syncyte
