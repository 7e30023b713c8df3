#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "core/bytes.hpp"

namespace syncyte {

struct ZipEntry {
  std::string name;
  ByteView contents;
};

// Uncompressed, and with a fixed date, so that equal entries give equal bytes.
void write_zip(const std::filesystem::path& path, std::span<const ZipEntry> entries);

}  // namespace syncyte
