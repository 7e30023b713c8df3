#pragma once

#include <span>
#include <vector>

namespace syncyte {

// Decides how many of a team's threads should work. Threads that keep in step all wait while one of them is
// off its core, so beside other programs fewer are faster. Now and then it tries all again.
class Crowding {
 public:
  explicit Crowding(int n_threads) : lost_(n_threads), working_(n_threads) {}

  int working() const { return working_; }
  void set_working(int n_threads);
  // A job took so many seconds, and each working thread was kept off its core for so many of them.
  void record(double seconds, std::span<const double> lost);

 private:
  void judge();

  static constexpr double least_patience = 0.1;

  std::vector<double> lost_;  // by thread, in the present window
  double window_ = 0;
  int working_;
  int strikes_ = 0;
  double since_change_ = 0;
  double patience_ = least_patience;  // before it tries all again
};

}  // namespace syncyte
