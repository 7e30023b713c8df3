#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "core/reporter.hpp"
#include "core/stopwatch.hpp"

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
  void set_speaks(bool speaks) { speaks_ = speaks; }
  void show_progress_as(ProgressStyle style) { style_ = style; }
  // What the command is run for, so it must not be lost without a word. News may be: a run goes on without
  // its log.
  void result(std::string_view text);
  // The errno of a result that could not be written, or 0.
  int result_error() const { return result_error_; }
  void error(std::string_view line);
  // From any thread.
  static void error_now(std::string_view line);

  void say(std::string_view line) override;
  void warn(std::string_view line) override;
  void progress(const Progress& progress) override;
  void log(std::string_view line) override;

 private:
  int print(std::string_view text);
  void clear_bar();
  void progress_as_json(const Progress& progress);

  bool speaks_;
  bool quiet_ = false;
  int result_error_ = 0;
  ProgressStyle style_ = ProgressStyle::automatic;
  int terminal_columns_;  // 0 in a log
  bool bar_shown_ = false;
  std::string activity_;
  double done_at_start_ = 0;
  Stopwatch since_start_;  // of the activity
  Stopwatch since_shown_;
};

}  // namespace syncyte::cli
