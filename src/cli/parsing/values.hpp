#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/enum_names.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

// Options' values, from text. `option` is the name to use in a message.
namespace syncyte::cli {

std::optional<bool> as_boolean(std::string_view text);
// Python's None, as a script would have it.
bool is_none(std::string_view text);
// Comma-separated, and perhaps written as a Python list. The texts of a JSON list are kept as they are,
// commas and all.
std::vector<std::string> split_list(std::string_view text);
// A size such as 512M, 4G or 1.5GiB. As in Slurm, every unit is a power of 1,024.
Index parse_bytes(std::string_view option, std::string_view text);

void parse(std::string_view option, std::string_view text, bool& out);
void parse(std::string_view option, std::string_view text, Index& out);
void parse(std::string_view option, std::string_view text, double& out);
void parse(std::string_view option, std::string_view text, std::string& out);

template <NamedEnum E>
std::vector<std::string> choices_of() {
  const auto names = names_of(E{});
  return {names.begin(), names.end()};
}

template <NamedEnum E>
void parse(std::string_view option, std::string_view text, E& out) {
  std::string name = lower_case(trim(text));
  if (!from_name<E>(name)) std::ranges::replace(name, '_', '-');
  const auto value = from_name<E>(name);
  if (!value)
    refuse("{} is {}.{} Give one of {}.", option, in_quotes(text), suggestion(name, choices_of<E>()),
           list_names(choices_of<E>()));
  out = *value;
}

template <class T>
void parse(std::string_view option, std::string_view text, std::optional<T>& out) {
  out.reset();
  if (!is_none(text)) parse(option, text, out.emplace());
}

template <class T>
void parse(std::string_view option, std::string_view text, std::vector<T>& out) {
  out.clear();
  for (const std::string& item : split_list(text)) parse(option, item, out.emplace_back());
}

}  // namespace syncyte::cli
