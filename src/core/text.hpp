#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/range.hpp"

namespace syncyte {

// 1234567 as "1,234,567".
std::string with_commas(Index n);
// "1 cell", "2,000 cells". `plural` defaults to the noun with an s.
std::string counted(Index n, std::string_view noun, std::string_view plural = {});
// In powers of 1,000: "3.1 GB".
std::string format_bytes(Index bytes);
// "4.2 s", "3 min 05 s", "2 h 10 min".
std::string format_duration(double seconds);

// Without the password and the query of any address in it, for messages and records. A path is left as it is.
std::string without_secrets(const std::string& text);
// Text from the user's files, made safe for one line of a log: control characters are escaped, and addresses
// lose their secrets.
std::string printable(std::string_view text);
// The same, in double quotes.
std::string in_quotes(std::string_view text);
// The same, as one word of a shell command: in single quotes unless it needs none.
std::string shell_word(std::string_view text);
// Text as one field of a CSV file, quoted if need be. What a spreadsheet would run as a formula gets an
// apostrophe in front, which `without_formula_guard` takes off again.
std::string csv_field(std::string_view text);
std::string_view without_formula_guard(std::string_view field);
// "a, b, c", cut short with "and 12 more" when long.
std::string list_names(std::span<const std::string> names);
// " Did you mean "x"?" for the name nearest to `given`, or nothing if none is near.
std::string suggestion(std::string_view given, std::span<const std::string> names);

std::string_view trim(std::string_view text);
// Without one pair of enclosing quotes, straight or curly, if it has them.
std::string_view unquote(std::string_view text);
std::string lower_case(std::string_view text);
// The whole of `text` as a number, or nothing.
std::optional<double> parse_number(std::string_view text);

}  // namespace syncyte
