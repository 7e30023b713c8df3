#pragma once

#include <limits>

#include "syncyte/core/range.hpp"

namespace syncyte {

// Counts the epochs since a loss last improved, for early stopping and for reducing the learning rate.
class Plateau {
 public:
  explicit Plateau(double min_delta) : min_delta_(min_delta) {}

  // True if `loss` is a new best.
  bool record(double loss) {
    const bool improved = loss < best_ - min_delta_;
    if (improved) best_ = loss;
    length_ = improved ? 0 : length_ + 1;
    return improved;
  }

  Index length() const { return length_; }
  void recount() { length_ = 0; }

 private:
  double min_delta_;
  double best_ = std::numeric_limits<double>::infinity();
  Index length_ = 0;
};

}  // namespace syncyte
