#pragma once

#include "cli/command.hpp"

namespace syncyte::cli {

Command cluster_command();

}  // namespace syncyte::cli
