#pragma once

#include "cli/command.hpp"

namespace syncyte::cli {

const Command& doctor_command();

}  // namespace syncyte::cli
