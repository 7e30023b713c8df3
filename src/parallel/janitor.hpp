#pragma once

#include <sys/types.h>

#include <filesystem>

namespace syncyte {

// Removes a file or folder when its scope ends, or when the process dies, even by SIGKILL. For that it
// keeps a shell waiting on a pipe, which the system closes with the process.
class Janitor {
 public:
  // The shell keeps the descriptor `held` open until the file is gone, and with it any lock.
  explicit Janitor(std::filesystem::path path, int held = -1);
  ~Janitor();
  Janitor(const Janitor&) = delete;
  Janitor& operator=(const Janitor&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  int pipe_ = -1;
  pid_t shell_ = -1;  // none, if it could not be started
};

}  // namespace syncyte
