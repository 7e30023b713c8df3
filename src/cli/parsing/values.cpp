#include "cli/parsing/values.hpp"

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <ranges>

namespace syncyte::cli {

std::optional<bool> as_boolean(std::string_view text) {
  const std::string word = lower_case(trim(text));
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  return std::nullopt;
}

bool is_none(std::string_view text) {
  return lower_case(trim(text)) == "none";
}

std::vector<std::string> split_list(std::string_view text) {
  const auto json = nlohmann::json::parse(text, nullptr, false);
  if (json.is_array() && std::ranges::all_of(json, [](const auto& item) { return item.is_string(); }))
    return json.get<std::vector<std::string>>();
  text = trim(text);
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  std::vector<std::string> items;
  for (const auto part : std::views::split(text, ',')) {
    const std::string_view item = unquote(trim({part.begin(), part.end()}));
    if (!item.empty()) items.emplace_back(item);
  }
  return items;
}

Index parse_bytes(std::string_view option, std::string_view text) {
  std::string size = lower_case(trim(text));
  for (const char suffix : {'b', 'i'}) {
    if (size.ends_with(suffix)) size.pop_back();
  }
  const std::size_t unit = size.empty() ? std::string_view::npos : std::string_view("kmgt").find(size.back());
  const bool has_unit = unit != std::string_view::npos;
  if (has_unit) size.pop_back();
  const double bytes = parse_number(size).value_or(0) * (has_unit ? std::pow(1024, unit + 1) : 1);
  if (!(bytes >= 1 && bytes < 1e18))
    refuse("{} is {}. Give a size, such as 500M or 4G.", option, in_quotes(text));
  return std::llround(bytes);
}

void parse(std::string_view option, std::string_view text, bool& out) {
  const auto value = as_boolean(text);
  if (!value) refuse("{} is {}. Give true or false.", option, in_quotes(text));
  out = *value;
}

void parse(std::string_view option, std::string_view text, Index& out) {
  // Read as an integer first, because a double cannot hold every seed. Then 1e6 and 128.0 are whole too.
  const std::string_view digits = trim(text);
  const auto [stop, error] =
      std::from_chars(std::to_address(digits.begin()), std::to_address(digits.end()), out);
  if (error == std::errc{} && stop == std::to_address(digits.end())) return;
  const double value = parse_number(text).value_or(NAN);
  // "1.000" is a thousand in half the world.
  const bool may_be_grouped = digits.size() > 4 && digits[digits.size() - 4] == '.' &&
                              digits.find_first_of("eE") == std::string_view::npos;
  if (!(std::abs(value) < 0x1p53) || value != std::round(value) || may_be_grouped) {
    refuse("{} is {}. Give a whole number, in digits only.", option, in_quotes(text));
  }
  out = std::llround(value);
}

void parse(std::string_view option, std::string_view text, double& out) {
  out = parse_number(text).value_or(NAN);
  if (!std::isfinite(out)) refuse("{} is {}. Give a number, such as 0.5 or 1e-3.", option, in_quotes(text));
}

void parse(std::string_view option, std::string_view text, std::string& out) {
  // An empty value is nearly always a shell variable that was never set.
  if (text.empty()) refuse("{} is empty. Give it a value, or leave it out.", option);
  out = text;
}

}  // namespace syncyte::cli
