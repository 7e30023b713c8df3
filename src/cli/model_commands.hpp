#pragma once

#include "cli/command.hpp"

namespace syncyte::cli {

// The commands that start from a trained model.
std::span<const Command> model_commands();

}  // namespace syncyte::cli
