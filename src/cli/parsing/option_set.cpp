#include "cli/parsing/option_set.hpp"

#include <boost/program_options.hpp>
#include <sstream>

#include "cli/parsing/config_file.hpp"

namespace syncyte::cli {
namespace {

namespace po = boost::program_options;

// The key under which inputs are kept, and by which a config file gives them.
constexpr const char* inputs_key = "data";

std::string canonical(std::string_view name) {
  std::string result = lower_case(name);
  std::ranges::replace(result, '_', '-');
  return result;
}

}  // namespace

const OptionSet::Option* OptionSet::find(std::string_view name) const {
  const auto found = std::ranges::find(options_, name, &Option::name);
  return found == options_.end() ? nullptr : &*found;
}

std::pair<const OptionSet::Option*, bool> OptionSet::resolve(std::string_view written,
                                                             std::string_view place) const {
  const std::string name =
      canonical(written.substr(std::min(written.find_first_not_of('-'), written.size())));
  if (const Option* option = find(name)) return {option, false};
  const Option* const negated = name.starts_with("no-") ? find(name.substr(3)) : nullptr;
  if (negated != nullptr && negated->kind == Kind::flag) return {negated, true};

  std::vector<std::string> names(options_.size());
  std::ranges::transform(options_, names.begin(), [](const Option& option) { return "--" + option.name; });
  refuse("{}syncyte {} has no option {}.{}{} Its options are {}. See syncyte {} --help.", place, command_,
         in_quotes(written), suggestion("--" + name, names),
         place.empty() ? "" : " If the line is a title or a note, start it with #.", list_names(names),
         command_);
}

OptionSet::Givens OptionSet::from_arguments(std::span<const std::string> arguments) const {
  // Boost cannot spell a name two ways, nor let a flag take a value only if it is true or false. So every
  // option is first put in the form --name=value or --name value.
  std::vector<std::string> words;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string& word = arguments[i];
    if (word == "--") {
      words.insert(words.end(), arguments.begin() + static_cast<Index>(i), arguments.end());
      break;
    }
    if (!word.starts_with('-') || word.size() == 1) {
      words.push_back(word);
      continue;
    }
    const std::size_t equals = word.find('=');
    const auto [option, negated] = resolve(word.substr(0, equals), "");
    const bool has_next = i + 1 < arguments.size();
    std::string value = negated ? "false" : "true";
    if (equals != std::string::npos) {
      if (negated)
        refuse("{} takes no value. Give --{} true or false.", printable(word.substr(0, equals)),
               option->name);
      value = word.substr(equals + 1);
    } else if (option->kind != Kind::flag) {
      if (!has_next || arguments[i + 1].starts_with("--"))
        refuse("--{0} needs a value: --{0} {1}", option->name, option->value_name);
      value = arguments[++i];
    } else if (has_next && !negated && as_boolean(arguments[i + 1])) {
      value = arguments[++i];
    }
    if (value.empty()) refuse("--{} is empty. Give it a value, or leave it out.", option->name);
    words.push_back(fmt::format("--{}={}", option->name, value));
  }

  po::options_description known;
  known.add_options()(inputs_key, po::value<std::vector<std::string>>());
  for (const Option& option : options_) known.add_options()(option.name.c_str(), po::value<std::string>());
  const int style = po::command_line_style::allow_long | po::command_line_style::long_allow_adjacent;
  Givens givens;
  try {
    const auto parsed = po::command_line_parser(words)
                            .options(known)
                            .positional(po::positional_options_description().add(inputs_key, -1))
                            .style(style)
                            .run();
    for (const po::option& found : parsed.options)
      givens[found.string_key].push_back({"--" + found.string_key, found.value.at(0)});
  } catch (const po::error& error) {
    refuse("{}. See syncyte {} --help.", printable(error.what()), command_);
  }
  return givens;
}

OptionSet::Givens OptionSet::from_config(const std::string& path) const {
  Givens givens;
  for (const Setting& setting : read_config(path)) {
    const std::string place = fmt::format("{}, line {}: ", printable(path), setting.line);
    if (canonical(setting.name) == inputs_key && setting.value) {
      givens[inputs_key].push_back({place, setting.value.value()});
      continue;
    }
    const auto [option, negated] = resolve(setting.name, place);
    if (option->name == "config")
      refuse("{}a config file cannot name another. Put the settings in one file.", place);
    if (!setting.value && option->kind != Kind::flag)
      refuse("{0}{1} needs a value: {1} = {2}", place, option->name, option->value_name);
    if (setting.value && negated)
      refuse("{}{} takes no value. Write {} = true or false.", place, printable(setting.name), option->name);
    // As in a Python script, None leaves an option unset, unless it has a meaning of its own there.
    if (setting.is_none && option->kind != Kind::custom && option->kind != Kind::choice) continue;
    givens[option->name].push_back(
        {place + option->name, setting.value.value_or(negated ? "false" : "true")});
  }
  return givens;
}

std::vector<std::string> OptionSet::parse(std::span<const std::string> arguments) const {
  Givens givens = from_arguments(arguments);
  if (const auto config = givens.find("config"); config != givens.end()) {
    if (config_ != nullptr) *config_ = config->second[0].text;
    givens.merge(from_config(config->second[0].text));
  }

  for (const Option& option : options_) {
    const auto found = givens.find(option.name);
    if (found == givens.end()) continue;
    Given given = found->second[0];
    for (const Given& again : std::span(found->second).subspan(1)) {
      if (option.kind == Kind::list) {
        given.text += ',' + again.text;
      } else if (option.kind == Kind::repeated) {
        option.set(given.origin, given.text);
        given = again;
      } else if (again.text != given.text) {
        refuse("{} is given twice, as {} and as {}. Give it once.", again.origin, in_quotes(given.text),
               in_quotes(again.text));
      }
    }
    option.set(given.origin, given.text);
    if (named_ != nullptr) named_->insert(option.name);
  }
  std::vector<std::string> inputs;
  for (const Given& input : givens[inputs_key]) inputs.push_back(input.text);
  return inputs;
}

std::vector<OptionDescription> OptionSet::describe() const {
  std::vector<OptionDescription> all(options_.size());
  std::ranges::transform(options_, all.begin(), [](const Option& option) {
    return OptionDescription{option.name, option.kind == Kind::flag ? "" : option.value_name, option.help,
                             option.choices};
  });
  return all;
}

std::string OptionSet::help() const {
  constexpr unsigned line_length = 100;
  constexpr unsigned help_length = 62;
  std::ostringstream text;
  for (auto option = options_.begin(); option != options_.end();) {
    const std::string& heading = option->heading;
    po::options_description group(heading, line_length, help_length);
    for (; option != options_.end() && option->heading == heading; ++option) {
      if (option->kind == Kind::flag) {
        group.add_options()(option->name.c_str(), option->help.c_str());
      } else {
        group.add_options()(option->name.c_str(), po::value<std::string>()->value_name(option->value_name),
                            option->help.c_str());
      }
    }
    text << '\n';
    group.print(text, line_length - help_length);
  }
  return text.str();
}

}  // namespace syncyte::cli
