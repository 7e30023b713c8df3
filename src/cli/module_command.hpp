#pragma once

#include "cli/command.hpp"

namespace syncyte::cli {

// The Python package's `accelerate` runs it, and the help does not list it.
Command module_command();

}  // namespace syncyte::cli
