#include "core/crowding.hpp"

#include <algorithm>
#include <cmath>

#include "core/range.hpp"

namespace syncyte {
namespace {

// Several of the system's time slices.
constexpr double window_seconds = 0.02;
// A thread that shares its core with one busy process loses half.
constexpr double tolerated_loss = 0.2;
constexpr double most_patience = 6.4;

}  // namespace

void Crowding::set_working(int n_threads) {
  // No more than it takes to give none a longer turn.
  const Index all = std::ssize(lost_);
  working_ = static_cast<int>(divide_up(all, divide_up(all, std::max(1, n_threads))));
  strikes_ = 0;
  since_change_ = 0;
}

void Crowding::record(double seconds, std::span<const double> lost) {
  for (std::size_t i = 0; i < lost.size(); ++i) lost_[i] += lost[i];
  window_ += seconds;
  if (window_ < window_seconds) return;
  since_change_ += window_;
  judge();
  std::ranges::fill(lost_, 0);
  window_ = 0;
}

void Crowding::judge() {
  double cores_lost = 0;
  for (const double lost : lost_) cores_lost += lost > tolerated_loss * window_ ? lost / window_ : 0;
  strikes_ = cores_lost > 0 ? strikes_ + 1 : 0;
  const auto all = static_cast<int>(lost_.size());
  // One bad window may be a passing job, unless the last try failed too.
  if (working_ > 1 && strikes_ >= (patience_ > least_patience ? 1 : 2)) {
    if (working_ == all) patience_ = std::min(2 * patience_, most_patience);
    set_working(working_ - static_cast<int>(std::ceil(cores_lost)));
  } else if (working_ < all && since_change_ >= patience_) {
    set_working(all);
  } else if (working_ == all && strikes_ == 0 && since_change_ >= least_patience) {
    patience_ = least_patience;
  }
}

}  // namespace syncyte
