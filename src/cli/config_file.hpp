#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace syncyte::cli {

struct Setting {
  std::string name;                  // as written, without leading dashes
  std::optional<std::string> value;  // none for a bare flag
  bool is_none = false;              // the value is Python's None, not in quotes
  int line = 0;
};

// A line is `name = value`, `name: value`, `--name value` or a bare flag. A value may be in quotes. `#`
// starts a comment at the start of a line or after a space, and `[section]` lines are passed over.
std::vector<Setting> parse_config(std::string_view text);

// The file's text as UTF-8, whether it was saved as that or as UTF-16.
std::string read_text_file(const std::filesystem::path& path);

}  // namespace syncyte::cli
