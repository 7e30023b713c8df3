#pragma once

#include "cli/command.hpp"

// The commands that take a study from its raw files to a shared atlas, and need no model of their own.
namespace syncyte::cli {

Command atlas_command();
std::span<const Command> study_commands();

}  // namespace syncyte::cli
