#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "syncyte/core/reporter.hpp"
#include "syncyte/core/stopwatch.hpp"

namespace syncyte::cli {

enum class ProgressStyle : std::uint8_t { automatic, json };
constexpr auto names_of(ProgressStyle /*tag*/) {
  return std::array{"auto", "json"};
}

// The voice of the first rank: a progress bar on a terminal, and plain lines in a log. News goes to standard
// output, and warnings and errors to standard error.
class Console final : public Reporter {
 public:
  // A console that does not speak is silent even about warnings: it is another rank's.
  explicit Console(bool speaks);
  ~Console() override;
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;

  // Keeps warnings, errors and results, and drops the rest.
  void be_quiet() { quiet_ = true; }
  void show_progress_as(ProgressStyle style) { style_ = style; }
  void result(std::string_view text);
  void error(std::string_view line);
  // From any thread.
  static void error_now(std::string_view line);

  void say(std::string_view line) override;
  void warn(std::string_view line) override;
  void progress(const Progress& progress) override;
  void log(std::string_view line) override;

 private:
  void clear_bar();
  void progress_as_json(const Progress& progress);

  bool speaks_;
  bool quiet_ = false;
  ProgressStyle style_ = ProgressStyle::automatic;
  int terminal_columns_;  // 0 in a log
  bool bar_shown_ = false;
  std::string activity_;
  double done_at_start_ = 0;
  Stopwatch since_start_;  // of the activity
  Stopwatch since_shown_;
};

}  // namespace syncyte::cli
