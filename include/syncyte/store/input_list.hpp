#pragma once

#include <span>
#include <string>
#include <vector>

#include "syncyte/core/reporter.hpp"

namespace syncyte {

// The addresses that DATA stands for, with every @manifest and collection opened up. Refuses one given twice.
std::vector<std::string> list_inputs(std::span<const std::string> data, Reporter& reporter);

// A different short name for each: as much of its path as tells it from the others, without the extension.
std::vector<std::string> label_inputs(std::span<const std::string> addresses);

}  // namespace syncyte
