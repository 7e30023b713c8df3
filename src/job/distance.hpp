#pragma once

#include <fmt/format.h>

#include <cmath>
#include <span>
#include <string>

namespace syncyte {

// How far one vector is from a reference, in length.
class Distance {
 public:
  Distance() = default;
  Distance(double ours, double theirs) { add(ours, theirs); }
  Distance(std::span<const float> ours, std::span<const float> theirs) { add(ours, theirs); }

  void add(double ours, double theirs) {
    squared_error_ += (ours - theirs) * (ours - theirs);
    squared_length_ += theirs * theirs;
  }
  void add(std::span<const float> ours, std::span<const float> theirs) {
    for (std::size_t i = 0; i < ours.size(); ++i) add(ours[i], theirs[i]);
  }
  double length() const { return std::sqrt(squared_length_); }

  // Sets `fault`, unless it is set. A reference that has itself overflowed shows nothing.
  void judge(std::string_view what, double tolerance, std::string& fault, double least_length = 0) const {
    const double scale = std::max(length(), least_length);
    if (!fault.empty() || !std::isfinite(scale) || std::sqrt(squared_error_) <= tolerance * scale) return;
    fault = fmt::format("{} is off by {:.2g} of its size", what, std::sqrt(squared_error_) / scale);
  }

 private:
  double squared_error_ = 0;
  double squared_length_ = 0;
};

}  // namespace syncyte
