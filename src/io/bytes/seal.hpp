#pragma once

#include "io/bytes/files.hpp"

// A checksum of a whole HDF5 file, kept in its user block, so that damage is found before the library meets
// it.
namespace syncyte {

// The size of the user block that a file must be created with.
inline constexpr Index seal_bytes = 512;

// Once the file is complete and closed.
void seal(const std::filesystem::path& path);

enum class Seal : std::uint8_t { absent, broken, intact };
Seal check_seal(const std::filesystem::path& path);

}  // namespace syncyte
