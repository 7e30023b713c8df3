#pragma once

#include <span>
#include <string>

#include "cli/console.hpp"
#include "parallel/cluster.hpp"

namespace syncyte::cli {

// Does what the program's arguments say. Collective over the world.
void run_command(std::span<const std::string> arguments, const Cluster& cluster, Console& console);

}  // namespace syncyte::cli
