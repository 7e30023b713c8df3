#include "cli/parsing/config_file.hpp"

#include <array>

#include "core/text.hpp"
#include "io/bytes/files.hpp"

namespace syncyte::cli {
namespace {

constexpr std::string_view cell_delimiters = ",;\t";

bool is_one_of(char letter, std::string_view letters) {
  return letters.find(letter) != std::string_view::npos;
}

std::string_view without_comment(std::string_view line) {
  char quote = 0;
  for (std::size_t i = 0; i < line.size(); ++i) {
    const bool starts_word = i == 0 || is_one_of(line[i - 1], " \t=:[(,;");
    if (quote != 0) {
      if (line[i] == quote) quote = 0;
    } else if (is_one_of(line[i], "\"'") && starts_word) {
      quote = line[i];
    } else if (line[i] == '#' && (i == 0 || is_one_of(line[i - 1], " \t"))) {
      return line.substr(0, i);
    }
  }
  return line;
}

// Without a spreadsheet's empty cells. A semicolon in front starts a comment, unless more cells follow the
// name.
std::string_view without_margins(std::string_view line) {
  while (!line.empty() && is_one_of(line.back(), cell_delimiters))
    line = trim(line.substr(0, line.size() - 1));
  const std::string_view rest = line.substr(std::min(line.find_first_not_of(cell_delimiters), line.size()));
  const std::size_t name_end = rest.find_first_of(" =:;");
  return line.starts_with(';') && (name_end == std::string_view::npos || rest[name_end] != ';') ? ""
                                                                                                : trim(rest);
}

// Takes a cell off the front, and leaves what ended it.
std::string take_cell(std::string_view& text, std::string_view ends) {
  std::string cell;
  text = trim(text);
  while (text.starts_with('"')) {
    const std::size_t close = std::min(text.find('"', 1), text.size());
    cell += text.substr(1, close - 1);
    text.remove_prefix(std::min(close + 1, text.size()));
    if (text.starts_with('"')) cell += '"';
  }
  const std::size_t end = std::min(text.find_first_of(ends), text.size());
  cell += text.substr(0, end);
  text.remove_prefix(end);
  return std::string(trim(cell));
}

// Several cells are a list.
std::string join_cells(std::string_view cells, char delimiter) {
  std::string value;
  for (cells = trim(cells); !cells.empty(); cells.remove_prefix(cells.empty() ? 0 : 1))
    value += (value.empty() ? "" : ",") + take_cell(cells, {&delimiter, 1});
  return value;
}

std::optional<Setting> parse_line(std::string_view text, bool may_be_one_cell) {
  // What a spreadsheet makes of a cell that starts with a dash must not pass as a comment.
  if (text.starts_with("#NAME?")) return Setting{"#NAME?"};
  std::string_view line = without_margins(trim(without_comment(text)));
  if (line.ends_with(" \\")) line = trim(line.substr(0, line.size() - 1));  // pasted from a shell script
  if (line.empty() || line == "{" || line == "}" || (line.starts_with('[') && line.ends_with(']')))
    return std::nullopt;

  const bool is_quoted = line.starts_with('"');
  Setting setting{take_cell(line, " \t=:,;")};
  if (is_quoted && line.empty() && may_be_one_cell) return parse_line(setting.name, false);
  setting.name.erase(0, setting.name.find_first_not_of('-'));
  if (setting.name.starts_with('#') || (setting.name.empty() && line.empty())) return std::nullopt;
  if (line.empty()) return setting;

  std::string_view value = trim(line);
  if (value.starts_with('=') || value.starts_with(':')) {
    value = trim(value.substr(1));
  } else if (line[0] == '\t' || value.starts_with(',') || value.starts_with(';')) {
    const bool has_tabs = !value.starts_with(',') && !value.starts_with(';');
    const std::string cells = join_cells(value.substr(has_tabs ? 0 : 1), has_tabs ? '\t' : value[0]);
    setting.is_none = cells == "None";
    setting.value = unquote(cells);
    return setting;
  }
  setting.is_none = value == "None";
  setting.value = unquote(value);
  return setting;
}

// A table with a header may have a title, more columns, and its columns in any order. Nothing if it has no
// header.
std::optional<std::vector<Setting>> parse_sheet(std::span<const TextRow> rows) {
  const auto header = std::ranges::find_if(rows, [](const TextRow& row) { return row.fields.size() > 1; });
  if (header == rows.end()) return std::nullopt;
  const auto column_headed = [&](std::initializer_list<std::string_view> words) -> std::size_t {
    const auto is_it = [&](const std::string& field) {
      return std::ranges::count(words, lower_case(field)) > 0;
    };
    return std::ranges::find_if(header->fields, is_it) - header->fields.begin();
  };
  const std::size_t width = header->fields.size();
  const std::size_t names = column_headed({"option", "name", "key", "parameter", "setting"});
  const std::size_t values = column_headed({"value"});
  if (names == width || values == width) return std::nullopt;

  std::vector<Setting> settings;
  for (const TextRow& row : std::span(header + 1, rows.end())) {
    if (row.fields == header->fields) continue;
    std::vector<std::string> cells = row.fields;
    cells.resize(std::max(width, cells.size()));
    // Cells past the header continue a list.
    for (const std::string& item : std::span(cells).subspan(width)) cells[values] += ',' + item;
    cells[names].erase(0, cells[names].find_first_not_of('-'));
    if ((cells[names] + cells[values]).empty() || cells[names].starts_with("```")) continue;
    settings.push_back({cells[names], cells[values].empty() ? std::nullopt : std::optional(cells[values]),
                        cells[values] == "None", row.line});
  }
  return settings;
}

}  // namespace

std::vector<Setting> parse_config(std::span<const TextLine> lines) {
  std::vector<Setting> settings;
  for (const TextLine& line : lines) {
    auto setting = line.text.starts_with("sep=") || line.text.starts_with("```")
                       ? std::nullopt
                       : parse_line(line.text, true);
    if (!setting) continue;
    setting->line = line.number;
    settings.push_back(std::move(*setting));
  }
  return settings;
}

std::vector<Setting> read_config(const std::filesystem::path& path) {
  constexpr Index max_bytes = 4 << 20;
  require_readable_file(path);
  if (BinaryFile::open(path).size() > max_bytes)
    refuse("{} is not a short text file. Give --config a file of lines such as: n-latent = 30",
           printable(path.string()));
  const std::vector<TextLine> lines = read_text_lines(path);
  const bool may_have_header = std::ranges::any_of(
      lines, [](const TextLine& line) { return lower_case(line.text).find("value") != std::string::npos; });
  const auto sheet = may_have_header ? parse_sheet(read_text_rows(path)) : std::nullopt;
  return sheet ? *sheet : parse_config(lines);
}

}  // namespace syncyte::cli
