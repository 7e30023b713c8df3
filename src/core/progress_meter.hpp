#pragma once

#include "core/range.hpp"
#include "core/reporter.hpp"
#include "core/stopwatch.hpp"

namespace syncyte {

// Reports how far a pass over the cells has come, and its speed since the meter was made.
class ProgressMeter {
 public:
  ProgressMeter(std::string_view activity, Index n_cells, Reporter& reporter)
      : activity_(activity), n_cells_(static_cast<double>(n_cells)), reporter_(reporter) {}

  // `done` of `total` are in any unit, such as cells or rounds.
  void show(Index done, Index total) const {
    const double cells = n_cells_ * (static_cast<double>(done) / static_cast<double>(total));
    reporter_.progress({activity_, cells, n_cells_, cells / watch_.seconds(), ""});
  }

 private:
  std::string_view activity_;
  double n_cells_;
  Reporter& reporter_;
  Stopwatch watch_;
};

}  // namespace syncyte
