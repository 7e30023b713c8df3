#pragma once

#include <fmt/format.h>

#include "core/enum_names.hpp"
#include "core/text.hpp"

// Parts of a command that a user can paste into a shell. Each begins with a space.
namespace syncyte {

inline std::string spell_path(const std::string& path) {
  return ' ' + shell_word(path.starts_with('-') ? "./" + path : path);
}

inline std::string spell_option(std::string_view name, const std::string& text) {
  return fmt::format(" --{}{}{}", name, text.starts_with('-') ? '=' : ' ', shell_word(without_secrets(text)));
}

// Each option as its words on a command line; none if it is unset.
template <class Options>
std::vector<std::string> spell_options(const Options& options) {
  std::vector<std::string> spelled;
  Options::fields(options, [&]<class T>(std::string name, const T& value) {
    std::ranges::replace(name, '_', '-');
    std::string text;
    if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      // Their items may hold commas, so these options are repeated.
      if (name == "more-obs" || name == "qc-vars") {
        for (const std::string& item : value) text += spell_option(name == "more-obs" ? "obs" : name, item);
        return spelled.push_back(text);
      }
    }
    if constexpr (NamedEnum<T>) {
      text = name_of(value);
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      for (const std::string& item : value) text += (text.empty() ? "" : ",") + item;
    } else if constexpr (requires { value.has_value(); }) {
      if (value) text = fmt::format("{}", *value);
    } else {
      text = fmt::format("{}", value);
    }
    if (std::is_same_v<T, bool> && text == "true") return spelled.push_back(" --" + name);
    spelled.push_back(spell_option(name, text));
  });
  return spelled;
}

// The options that are not at their defaults.
template <class Options>
std::string spell_changes(const Options& options, const Options& usual = Options()) {
  const std::vector<std::string> defaults = spell_options(usual);
  std::string words;
  for (std::size_t i = 0; const std::string& option : spell_options(options))
    words += option == defaults[i++] ? "" : option;
  return words;
}

}  // namespace syncyte
