#include "config_file.hpp"

#include <array>

#include "syncyte/core/text.hpp"
#include "syncyte/io/files.hpp"

namespace syncyte::cli {
namespace {

std::string_view without_comment(std::string_view line) {
  char quote = 0;
  for (std::size_t i = 0; i < line.size(); ++i) {
    const bool starts_word =
        i == 0 || std::string_view(" \t=:[,").find(line[i - 1]) != std::string_view::npos;
    if (quote != 0) {
      if (line[i] == quote) quote = 0;
    } else if ((line[i] == '"' || line[i] == '\'') && starts_word) {
      quote = line[i];
    } else if (line[i] == '#' && (i == 0 || line[i - 1] == ' ' || line[i - 1] == '\t')) {
      return line.substr(0, i);
    }
  }
  return line;
}

void append_utf8(std::string& out, char32_t point) {
  int extra = 0;
  for (const char32_t limit : {0x80U, 0x800U, 0x10000U}) extra += point >= limit ? 1 : 0;
  constexpr std::array<char32_t, 4> lead{0, 0xC0, 0xE0, 0xF0};
  out += static_cast<char>(lead.at(extra) | (point >> (6 * extra)));
  while (extra-- > 0) out += static_cast<char>(0x80U | ((point >> (6 * extra)) & 0x3FU));
}

std::string from_utf16(ByteView bytes, bool big_endian) {
  const auto unit = [&](std::size_t i) -> char32_t {
    return big_endian ? bytes[i] * 256U + bytes[i + 1] : bytes[i + 1] * 256U + bytes[i];
  };
  std::string text;
  for (std::size_t i = 0; i + 1 < bytes.size(); i += 2) {
    char32_t point = unit(i);
    if (point >= 0xD800 && point < 0xDC00 && i + 3 < bytes.size()) {
      i += 2;
      point = 0x10000 + ((point & 0x3FFU) << 10U) + (unit(i) & 0x3FFU);
    }
    append_utf8(text, point);
  }
  return text;
}

}  // namespace

std::vector<Setting> parse_config(std::string_view text) {
  std::vector<Setting> settings;
  for (int number = 1; !text.empty(); ++number) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    std::string_view line = trim(without_comment(text.substr(0, end)));
    text.remove_prefix(std::min(text.size(), end + (text.substr(end).starts_with("\r\n") ? 2 : 1)));
    if (line.ends_with(" \\")) line = trim(line.substr(0, line.size() - 1));  // pasted from a shell script
    while (line.starts_with('-')) line.remove_prefix(1);
    if (line.empty() || line.starts_with(';') || (line.starts_with('[') && line.ends_with(']'))) continue;

    const std::size_t name_end = std::min(line.find_first_of(" \t=:"), line.size());
    Setting& setting =
        settings.emplace_back(Setting{.name = std::string(trim(line.substr(0, name_end))), .line = number});
    std::string_view value = trim(line.substr(name_end));
    if (value.empty()) continue;
    if (value.starts_with('=') || value.starts_with(':')) value = trim(value.substr(1));
    setting.is_none = value == "None";
    setting.value = unquote(value);
  }
  return settings;
}

std::string read_text_file(const std::filesystem::path& path) {
  constexpr Index max_bytes = 1 << 20;
  require_readable_file(path);
  const BinaryFile file = BinaryFile::open(path);
  Bytes bytes(std::min(file.size(), max_bytes));
  file.read(0, bytes);
  std::string text(bytes.begin(), bytes.end());
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    text = from_utf16(bytes, bytes[0] == 0xFE);
  if (file.size() > max_bytes || text.find('\0') != std::string::npos) {
    refuse("{} is not a short text file. Give --config a file of lines such as: n-latent = 30", file.name());
  }
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  return text.starts_with(byte_order_mark) ? text.substr(byte_order_mark.size()) : text;
}

}  // namespace syncyte::cli
