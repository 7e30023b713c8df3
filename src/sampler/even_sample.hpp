#pragma once

#include <ranges>

#include "core/range.hpp"

namespace syncyte {

// Up to about `most` positions of a range, as short runs at even steps. Positions are shuffled already, so it
// is a random sample of the cells; yet it falls evenly on the ranks, and on few pages of a streamed file.
class EvenSample {
 public:
  EvenSample(Range whole, Index most) : whole_(whole), runs_(divide_up(most, run_length)) {}

  Index size() const { return std::min(whole_.size(), runs_ * run_length); }
  // The i-th position. They rise.
  Index operator()(Index i) const {
    return size() == whole_.size() ? whole_.begin + i
                                   : whole_.part(i / run_length, runs_).begin + i % run_length;
  }
  // The i whose positions are among these.
  Range within(Range positions) const {
    const auto all = std::views::iota(Index{0}, size());
    const auto first_from = [&](Index position) -> Index {
      return static_cast<Index>(
          std::ranges::partition_point(all, [&](Index i) { return (*this)(i) < position; }) - all.begin());
    };
    return {first_from(positions.begin), first_from(positions.end)};
  }

 private:
  static constexpr Index run_length = 64;

  Range whole_;
  Index runs_;
};

}  // namespace syncyte
