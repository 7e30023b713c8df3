#pragma once

#include <optional>
#include <span>

#include "io/formats/text_rows.hpp"

namespace syncyte::cli {

struct Setting {
  std::string name;                  // as written, without leading dashes
  std::optional<std::string> value;  // none for a bare flag
  bool is_none = false;              // the value is Python's None, not in quotes
  Index line = 0;
};

// A line is `name = value`, `name: value`, `--name value`, a bare flag, or a spreadsheet's row with the name
// in one cell and the value in the next. A value may be in quotes. `#` starts a comment at the start of a
// line or after a space, and `[section]` lines are passed over.
std::vector<Setting> parse_config(std::span<const TextLine> lines);

std::vector<Setting> read_config(const std::filesystem::path& path);

}  // namespace syncyte::cli
