#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>

#include "cli/parsing/values.hpp"

namespace syncyte::cli {

struct OptionDescription {
  std::string name;
  std::string value_name;  // empty for a flag
  std::string help;
  std::vector<std::string> choices;
};

// One command's options, each tied to the variable that it sets. Names take dashes or underscores.
class OptionSet {
 public:
  using Setter = std::function<void(std::string_view option, std::string_view text)>;

  explicit OptionSet(std::string command) : command_(std::move(command)) {}

  // Starts a group in the help.
  void heading(std::string title) { heading_ = std::move(title); }

  // The help gives the variable's present value as the default, unless that is unset or off.
  template <class T>
  void add(std::string name, T& target, std::string value_name, std::string help) {
    Kind kind = Kind::single;
    std::vector<std::string> choices;
    if constexpr (NamedEnum<T>) {
      kind = Kind::choice;
      choices = choices_of<T>();
      help += fmt::format(": {} (default {})", list_names(choices), name_of(target));
    } else if constexpr (std::is_same_v<T, bool>) {
      kind = Kind::flag;
      if (target) help += " (default true)";
    } else if constexpr (std::is_same_v<T, std::optional<bool>>) {
      kind = Kind::flag;
    } else if constexpr (std::is_arithmetic_v<T>) {
      help += fmt::format(" (default {})", target);
    } else if constexpr (requires { target.emplace_back(); }) {
      kind = Kind::list;
    }
    options_.push_back(
        {std::move(name), kind, std::move(value_name), std::move(help), heading_,
         [&target](std::string_view option, std::string_view text) { cli::parse(option, text, target); },
         std::move(choices)});
  }

  // A column, or several: they may be separated by commas, or the option repeated.
  void add_key(std::string name, std::string& target, std::string help) {
    add(std::move(name), target, "COLUMN", std::move(help));
    options_.back().kind = Kind::list;
  }

  void add_custom(std::string name, std::string value_name, std::string help, Setter set) {
    options_.push_back(
        {std::move(name), Kind::custom, std::move(value_name), std::move(help), heading_, std::move(set)});
  }

  // `set` is called for each value, in the order in which they are given.
  void add_repeated(std::string name, std::string value_name, std::string help, Setter set) {
    add_custom(std::move(name), std::move(value_name), std::move(help), std::move(set));
    options_.back().kind = Kind::repeated;
  }
  bool has(std::string_view name) const { return find(name) != nullptr; }

  // The values that a shell offers for the last option, where its type does not give them.
  void offer(std::vector<std::string> choices) { options_.back().choices = std::move(choices); }

  // `parse` will add the names of the options that it is given.
  void note_names_in(std::set<std::string>& named) { named_ = &named; }

  // And set this to the path of any --config file.
  void note_config_in(std::string& path) { config_ = &path; }

  // Sets the variables, in the order in which they were added, from the arguments and from any --config file,
  // whose settings give way to the arguments. Returns the inputs: the arguments that are not options.
  std::vector<std::string> parse(std::span<const std::string> arguments) const;

  std::string help() const;
  std::vector<OptionDescription> describe() const;

 private:
  enum class Kind : std::uint8_t { single, choice, flag, list, custom, repeated };
  struct Option {
    std::string name;
    Kind kind;
    std::string value_name;
    std::string help;
    std::string heading;
    Setter set;
    std::vector<std::string> choices;
  };
  struct Given {
    std::string origin;  // for messages: "--lr", or "run.cfg, line 3: lr"
    std::string text;
  };
  using Givens = std::map<std::string, std::vector<Given>, std::less<>>;

  const Option* find(std::string_view name) const;
  // The option that `name` means, and whether it was a flag with "no-" in front. Refuses an unknown name.
  std::pair<const Option*, bool> resolve(std::string_view written, std::string_view place) const;
  Givens from_arguments(std::span<const std::string> arguments) const;
  Givens from_config(const std::string& path) const;

  std::string command_;
  std::string heading_;
  std::vector<Option> options_;
  std::set<std::string>* named_ = nullptr;
  std::string* config_ = nullptr;
};

}  // namespace syncyte::cli
