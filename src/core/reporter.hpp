#pragma once

#include <string_view>

namespace syncyte {

struct Progress {
  std::string_view activity;  // "Training"
  double done = 0;
  double total = 0;
  double cells_per_second = 0;
  std::string_view detail;  // "epoch 3/40, ELBO 641.2"
};

// Where the library says what it is doing. This one is silent, which suits every rank but the first.
class Reporter {
 public:
  virtual ~Reporter() = default;

  virtual void say(std::string_view /*line*/) {}
  virtual void warn(std::string_view /*line*/) {}
  // Called at every step; the reporter decides how often to show it.
  virtual void progress(const Progress& /*progress*/) {}
  // A line for logs, which a terminal need not show because it has the progress bar.
  virtual void log(std::string_view /*line*/) {}
};

}  // namespace syncyte
