#pragma once

#include <limits>

#include "core/range.hpp"

namespace syncyte {

// Counts the epochs since a loss last improved, for early stopping and for reducing the learning rate.
struct Plateau {
  // True if `loss` is a new best.
  bool record(double loss, double min_delta) {
    const bool improved = loss < best - min_delta;
    if (improved) best = loss;
    length = improved ? 0 : length + 1;
    return improved;
  }

  double best = std::numeric_limits<double>::infinity();
  Index length = 0;
};

}  // namespace syncyte
