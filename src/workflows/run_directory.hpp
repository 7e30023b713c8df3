#pragma once

#include <memory>

#include "syncyte/io/files.hpp"
#include "syncyte/parallel/communicator.hpp"

namespace syncyte {

// The folder that a run writes. Its files get their names together, at the end, so a run that fails leaves an
// earlier one as it was, and no folder where there was none.
class RunDirectory {
 public:
  // Collective. Refuses a folder that cannot be written, or holds a run and may not be overwritten.
  RunDirectory(std::filesystem::path path, std::span<const std::string> inputs, bool overwrite,
               const Communicator& ranks);
  ~RunDirectory();
  RunDirectory(const RunDirectory&) = delete;
  RunDirectory& operator=(const RunDirectory&) = delete;

  const std::filesystem::path& path() const { return path_; }
  // Where to write the file of this name for now.
  std::filesystem::path pending(const std::string& name) const {
    return PendingFile::temporary_name(path_ / name);
  }
  // Collective.
  void commit(const Communicator& ranks);

 private:
  std::filesystem::path path_;
  // On the first rank only.
  std::vector<std::filesystem::path> created_;  // innermost first
  std::vector<std::unique_ptr<PendingFile>> files_;
};

}  // namespace syncyte
