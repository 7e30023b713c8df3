#include "cli/console.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "core/text.hpp"

namespace syncyte::cli {
namespace {

int columns_of(int descriptor) {
  if (isatty(descriptor) == 0) return 0;
  winsize size{};
  return ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

// mpirun gives its ranks a pseudo-terminal even when its own output goes to a file. So a rank looks at the
// output of its parent, the launcher.
int find_terminal_columns() {
  const char* const kind = std::getenv("TERM");
  if (kind != nullptr && std::string_view(kind) == "dumb") return 0;
  if (std::getenv("OMPI_COMM_WORLD_RANK") == nullptr || isatty(STDOUT_FILENO) == 0)
    return columns_of(STDOUT_FILENO);
  const std::filesystem::path output = fmt::format("/proc/{}/fd/1", getppid());
  std::error_code error;
  const std::filesystem::path device = std::filesystem::read_symlink(output, error);
  // A wrapper script between the two has the rank's own pseudo-terminal, which says nothing.
  if (!device.string().starts_with("/dev/") ||
      device == std::filesystem::read_symlink("/proc/self/fd/1", error))
    return 0;
  const int descriptor = open(output.c_str(), O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return 0;
  const int columns = columns_of(descriptor);
  close(descriptor);
  return columns;
}

// Returns errno, or 0.
int write_to(std::FILE* stream, std::string_view text) {
  const bool is_whole = std::fwrite(std::to_address(text.begin()), 1, text.size(), stream) == text.size();
  return is_whole && std::fflush(stream) == 0 ? 0 : errno;
}

}  // namespace

Console::Console(bool speaks) : speaks_(speaks), terminal_columns_(find_terminal_columns()) {}

Console::~Console() {
  clear_bar();
}

void Console::clear_bar() {
  if (bar_shown_) write_to(stdout, "\r\x1B[K");
  bar_shown_ = false;
}

int Console::print(std::string_view text) {
  clear_bar();
  return speaks_ ? write_to(stdout, text) : 0;
}

void Console::result(std::string_view text) {
  if (const int error = print(text); error != 0) result_error_ = error;
}

void Console::error(std::string_view line) {
  clear_bar();
  error_now(line);
}

void Console::error_now(std::string_view line) {
  write_to(stderr, fmt::format("syncyte: error: {}\n", line));
}

void Console::say(std::string_view line) {
  if (!quiet_) print(fmt::format("{}\n", line));
  since_shown_.lap();
}

void Console::warn(std::string_view line) {
  clear_bar();
  if (speaks_) write_to(stderr, fmt::format("syncyte: warning: {}\n", line));
}

void Console::log(std::string_view line) {
  if (terminal_columns_ == 0 && style_ != ProgressStyle::json) say(line);
}

// An activity's first and last reports always go out, so that a reader sees it start and end.
void Console::progress_as_json(const Progress& progress) {
  if (progress.activity == activity_ && progress.done < progress.total && since_shown_.seconds() < 0.1)
    return;
  activity_ = progress.activity;
  since_shown_.lap();
  const nlohmann::ordered_json line{{"activity", progress.activity},
                                    {"done", progress.done},
                                    {"total", progress.total},
                                    {"cells_per_second", progress.cells_per_second},
                                    {"detail", progress.detail}};
  print(line.dump() + '\n');
}

void Console::progress(const Progress& progress) {
  if (!speaks_ || quiet_) return;
  if (style_ == ProgressStyle::json) return progress_as_json(progress);
  if (progress.activity != activity_ || progress.done < done_at_start_) {
    activity_ = progress.activity;
    done_at_start_ = progress.done;
    since_start_.lap();
  }
  if (since_shown_.seconds() < (terminal_columns_ > 0 ? 0.1 : 10) || progress.done == done_at_start_) return;
  since_shown_.lap();

  const double share = progress.done / progress.total;
  const double left =
      since_start_.seconds() * (progress.total - progress.done) / (progress.done - done_at_start_);
  const std::string figures =
      fmt::format("{:3.0f}%, {}{}{} cells/s, {} left", std::floor(100 * share), progress.detail,
                  progress.detail.empty() ? "" : ", ", with_commas(std::llround(progress.cells_per_second)),
                  format_duration(left));
  if (terminal_columns_ == 0) return say(fmt::format("{}: {}", activity_, trim(figures)));

  const Index room = std::min<Index>(30, terminal_columns_ - std::ssize(activity_) - std::ssize(figures) - 5);
  std::string line = activity_ + ' ';
  if (room >= 5)
    line += fmt::format("[{:<{}}] ", std::string(std::llround(share * static_cast<double>(room)), '#'), room);
  write_to(stdout, fmt::format("\r{}\x1B[K", (line + figures).substr(0, terminal_columns_ - 1)));
  bar_shown_ = true;
}

}  // namespace syncyte::cli
