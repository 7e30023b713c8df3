#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/bytes.hpp"

struct zip;

namespace syncyte {

// A local zip archive whose entries are read whole.
class ZipReader {
 public:
  // Nothing if the file is not a zip archive, or has lost its end.
  static std::optional<ZipReader> open(const std::filesystem::path& path);

  std::vector<std::string> names() const;
  // Nothing if the entry is absent, damaged, or longer than `max_bytes`.
  std::optional<Bytes> read(const std::string& name, Index max_bytes) const;

 private:
  explicit ZipReader(zip* archive);

  std::shared_ptr<zip> archive_;
};

}  // namespace syncyte
