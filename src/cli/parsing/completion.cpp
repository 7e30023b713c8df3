#include "cli/parsing/completion.hpp"

#include <fmt/ranges.h>

namespace syncyte::cli {
namespace {

bool takes_path(const OptionDescription& option) {
  return option.value_name == "FILE" || option.value_name == "DIR";
}

std::string escaped(std::string_view text, std::string_view special) {
  std::string result;
  for (const char letter : text) {
    if (special.find(letter) != std::string_view::npos) result += '\\';
    result += letter;
  }
  return result;
}

// One word, for any of the three shells.
std::string double_quoted(std::string_view text) {
  return '"' + escaped(text, "\"\\$`") + '"';
}

std::string bash_cases(const CommandDescription& command) {
  std::string options;
  std::string values;
  std::vector<std::string> free_values;
  for (const OptionDescription& option : command.options) {
    options += fmt::format("--{} ", option.name);
    if (!option.choices.empty()) {
      values += fmt::format("        --{}) words='{}' ;;\n", option.name, fmt::join(option.choices, " "));
    } else if (!option.value_name.empty() && !takes_path(option)) {
      free_values.push_back("--" + option.name);
    }
  }
  if (!free_values.empty()) values += fmt::format("        {}) files= ;;\n", fmt::join(free_values, " | "));
  if (!command.words.empty())
    values += fmt::format("        *) words='{}' ;;\n", fmt::join(command.words, " "));
  return fmt::format("    {})\n      options='{}--help'\n      case $previous in\n{}      esac\n      ;;\n",
                     command.name, options, values);
}

std::string bash_script(std::span<const CommandDescription> commands) {
  std::string names;
  std::string cases;
  for (const CommandDescription& command : commands) {
    names += command.name + ' ';
    cases += bash_cases(command);
  }
  return fmt::format(R"(# Completion of syncyte for bash, from: syncyte completion bash
_syncyte() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}} options='--help --version'
  local words='' files=yes
  # Bash cuts --name=value into three words.
  if [[ $word == = ]]; then word=; elif [[ $previous == = ]]; then previous=${{COMP_WORDS[COMP_CWORD - 2]}}; fi
  previous=${{previous//_/-}}
  if ((COMP_CWORD == 1)); then
    words='{}'
  else
    case ${{COMP_WORDS[1]}} in
{}    esac
  fi
  if [[ $word == -* ]]; then words=$options word=${{word//_/-}}; fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
  if [[ -z $words && -n $files ]]; then compopt -o default; fi
}}
complete -F _syncyte syncyte
)",
                     trim(names), cases);
}

std::string zsh_specification(const OptionDescription& option) {
  const std::string help = escaped(option.help, "[]:");
  if (option.value_name.empty()) return fmt::format("--{}[{}]", option.name, help);
  const std::string action =
      option.choices.empty() ? " " : fmt::format("({})", fmt::join(option.choices, " "));
  return fmt::format("--{}=[{}]:{}:{}", option.name, help, option.value_name,
                     takes_path(option) ? "_files" : action);
}

std::string zsh_script(std::span<const CommandDescription> commands) {
  std::string summaries;
  std::string cases;
  for (const CommandDescription& command : commands) {
    summaries += fmt::format("    {}\n", double_quoted(command.name + ':' + command.summary));
    cases += fmt::format("    {}) _arguments --help \\\n", command.name);
    for (const OptionDescription& option : command.options)
      cases += fmt::format("      {} \\\n", double_quoted(zsh_specification(option)));
    cases += command.words.empty() ? "      '*:input:_files' ;;\n"
                                   : fmt::format("      ':word:({})' ;;\n", fmt::join(command.words, " "));
  }
  return fmt::format(R"(#compdef syncyte
# Completion of syncyte for zsh, from: syncyte completion zsh
_syncyte() {{
  local -a summaries=(
{}  )
  if ((CURRENT == 2)); then
    _describe command summaries || compadd -- --help --version
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
}}
# The file may be loaded as the function, from fpath, or be sourced.
if [[ $funcstack[1] == _syncyte ]]; then _syncyte "$@"; else compdef _syncyte syncyte; fi
)",
                     summaries, cases);
}

std::string fish_script(std::span<const CommandDescription> commands) {
  std::string script =
      "# Completion of syncyte for fish, from: syncyte completion fish\n"
      "complete -c syncyte -l help\n"
      "complete -c syncyte -n __fish_use_subcommand -l version\n";
  for (const CommandDescription& command : commands) {
    script += fmt::format("complete -c syncyte -n __fish_use_subcommand -f -a {} -d {}\n", command.name,
                          double_quoted(command.summary));
    const std::string start =
        fmt::format("complete -c syncyte -n 'contains -- {} (commandline -poc)[2]'", command.name);
    if (!command.words.empty())
      script += fmt::format("{} -f -a '{}'\n", start, fmt::join(command.words, " "));
    for (const OptionDescription& option : command.options) {
      std::string value;
      if (!option.value_name.empty()) value = takes_path(option) ? " -r" : " -x";
      if (!option.choices.empty()) value += fmt::format(" -a '{}'", fmt::join(option.choices, " "));
      script += fmt::format("{} -l {}{} -d {}\n", start, option.name, value, double_quoted(option.help));
    }
  }
  return script;
}

}  // namespace

std::string completion_script(Shell shell, std::span<const CommandDescription> commands) {
  if (shell == Shell::bash) return bash_script(commands);
  return shell == Shell::zsh ? zsh_script(commands) : fish_script(commands);
}

}  // namespace syncyte::cli
