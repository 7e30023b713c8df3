#pragma once

#include "cli/parsing/option_set.hpp"

// Scripts that complete the program's commands, options and values in a shell.
namespace syncyte::cli {

enum class Shell : std::uint8_t { bash, zsh, fish };
constexpr auto names_of(Shell /*tag*/) {
  return std::array{"bash", "zsh", "fish"};
}

struct CommandDescription {
  std::string name;
  std::string summary;
  std::vector<OptionDescription> options;
  std::vector<std::string> words;  // what may follow it, if not files
};

// The script is static: completing never starts the program, and so never starts MPI.
std::string completion_script(Shell shell, std::span<const CommandDescription> commands);

}  // namespace syncyte::cli
