#pragma once

#include "cli/command.hpp"

namespace syncyte::cli {

Command compare_command();

}  // namespace syncyte::cli
