#pragma once

#include <string>

namespace syncyte {

// A file's name without the endings of the formats that syncyte reads.
std::string without_extension(std::string name);

}  // namespace syncyte
