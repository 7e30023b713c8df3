#pragma once

#include <filesystem>

#include "parallel/janitor.hpp"

namespace syncyte {

// A rank's folder for MPI's files of shared memory. A janitor removes it. In case that is killed too, the
// folder is locked for as long as its process lives, which any container or PID namespace of the machine can
// see, and a process number would not tell it.
class WindowFolder {
 public:
  // There is nothing at its path if `parent` cannot be written.
  explicit WindowFolder(const std::filesystem::path& parent);
  ~WindowFolder();
  WindowFolder(const WindowFolder&) = delete;
  WindowFolder& operator=(const WindowFolder&) = delete;

  const std::filesystem::path& path() const { return janitor_.path(); }

  // Removes those of this user and this machine whose process has ended.
  static void clear_abandoned(const std::filesystem::path& parent);

 private:
  Janitor janitor_;
  int lock_ = -1;
};

}  // namespace syncyte
