#include "core/text.hpp"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <vector>

namespace syncyte {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

// Apostrophes are passed over too, so that a guard can always be told from the text's own.
bool looks_like_formula(std::string_view text) {
  const std::size_t first = text.find_first_not_of("' \n");
  return first != std::string_view::npos &&
         std::string_view("=+-@\t\r").find(text[first]) != std::string_view::npos;
}

}  // namespace

std::string with_commas(Index n) {
  return fmt::format("{}", fmt::group_digits(n));
}

std::string counted(Index n, std::string_view noun, std::string_view plural) {
  if (n == 1) return fmt::format("1 {}", noun);
  return plural.empty() ? fmt::format("{} {}s", with_commas(n), noun)
                        : fmt::format("{} {}", with_commas(n), plural);
}

std::string format_bytes(Index bytes) {
  if (bytes < 1000) return fmt::format("{} B", bytes);
  constexpr std::array units{"kB", "MB", "GB", "TB", "PB"};
  double value = static_cast<double>(bytes) / 1000;
  std::size_t unit = 0;
  for (; value >= 999.5 && unit + 1 < units.size(); ++unit) value /= 1000;
  return fmt::format("{:.{}f} {}", value, value < 99.95 ? 1 : 0, units[unit]);
}

std::string format_duration(double seconds) {
  if (seconds < 59.95) return fmt::format("{:.1f} s", seconds);
  const auto whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  return fmt::format("{} h {:02} min", whole / 3600, whole % 3600 / 60);
}

std::string without_secrets(const std::string& text) {
  std::string result;
  std::string_view rest = text;
  for (std::size_t mark = rest.find("://"); mark != std::string_view::npos; mark = rest.find("://")) {
    const std::string_view before = rest.substr(0, mark);
    rest.remove_prefix(mark + 3);
    // An address by itself may have spaces. In a sentence, one ends it.
    const bool is_alone = result.empty() && before.find(' ') == std::string_view::npos;
    const std::size_t end = is_alone ? rest.size() : std::min(rest.find(' '), rest.size());
    std::string_view address = rest.substr(0, end);
    rest.remove_prefix(end);
    if (!before.ends_with("s3")) address = address.substr(0, address.find('?'));
    if (const std::size_t at = address.rfind('@', address.find('/')); at != std::string_view::npos)
      address.remove_prefix(at + 1);
    result += fmt::format("{}://{}", before, address);
  }
  return result.append(rest);
}

std::string printable(std::string_view text) {
  std::string result;
  for (const char letter : without_secrets(std::string(text))) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte < 0x20 || byte == 0x7F) {
      result += fmt::format("\\x{:02x}", byte);
    } else {
      result += letter;
    }
  }
  return result;
}

std::string in_quotes(std::string_view text) {
  return '"' + printable(text) + '"';
}

std::string shell_word(std::string_view text) {
  constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./,:+@";
  if (!text.empty() && text.find_first_not_of(plain) == std::string_view::npos) return std::string(text);
  std::string word = "'";
  for (const char letter : printable(text)) word += letter == '\'' ? "'\\''" : std::string(1, letter);
  return word + "'";
}

std::string csv_field(std::string_view text) {
  std::string field = (looks_like_formula(text) ? "'" : "") + std::string(text);
  if (field.find_first_of(",;\"\t\r\n") == std::string::npos && trim(field) == field) return field;
  std::string quoted = "\"";
  for (const char letter : field) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

std::string_view without_formula_guard(std::string_view field) {
  return field.starts_with('\'') && looks_like_formula(field) ? field.substr(1) : field;
}

std::string list_names(std::span<const std::string> names) {
  constexpr std::size_t most = 80;
  std::string result;
  for (std::size_t i = 0; i < std::min(names.size(), most); ++i)
    result += (i > 0 ? ", " : "") + printable(names[i]);
  if (names.size() > most)
    result += fmt::format(" and {} more", with_commas(static_cast<Index>(names.size() - most)));
  return result;
}

std::string suggestion(std::string_view given, std::span<const std::string> names) {
  const std::string wanted = lower_case(given);
  const std::size_t tolerance = std::max<std::size_t>(2, wanted.size() / 3);
  const std::string* nearest = nullptr;
  std::size_t least = 0;
  for (const auto& name : names) {
    const std::string candidate = lower_case(name);
    const std::size_t distance = edit_distance(wanted, candidate);
    const bool is_part = std::min(wanted.size(), candidate.size()) >= 3 &&
                         (candidate.find(wanted) != std::string::npos || wanted.starts_with(candidate));
    const bool is_near = (distance <= tolerance && distance < wanted.size()) || is_part;
    if (is_near && (nearest == nullptr || distance < least)) {
      nearest = &name;
      least = distance;
    }
  }
  return nearest == nullptr ? "" : fmt::format(" Did you mean {}?", in_quotes(*nearest));
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view no_break_space = "\xC2\xA0";
  constexpr std::string_view blanks = " \t\r\n";
  while (!text.empty()) {
    if (blanks.find(text.front()) != std::string_view::npos) {
      text.remove_prefix(1);
    } else if (blanks.find(text.back()) != std::string_view::npos) {
      text.remove_suffix(1);
    } else if (text.starts_with(no_break_space)) {
      text.remove_prefix(no_break_space.size());
    } else if (text.ends_with(no_break_space)) {
      text.remove_suffix(no_break_space.size());
    } else {
      break;
    }
  }
  return text;
}

std::string_view unquote(std::string_view text) {
  using Quotes = std::pair<std::string_view, std::string_view>;
  for (const auto& [open, close] :
       {Quotes{"\"", "\""}, {"'", "'"}, {"\u201C", "\u201D"}, {"\u2018", "\u2019"}}) {
    if (text.size() < open.size() + close.size() || !text.starts_with(open) || !text.ends_with(close))
      continue;
    const std::string_view inner = text.substr(open.size(), text.size() - open.size() - close.size());
    if (inner.find(close) == std::string_view::npos) return inner;
  }
  return text;
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

std::optional<double> parse_number(std::string_view text) {
  text = trim(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  double value = 0;
  const char* const end = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, value);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return value;
}

}  // namespace syncyte
