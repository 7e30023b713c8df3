#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "parallel/window_folder.hpp"

namespace syncyte {

// MPI, from start to end. There is one in a program, made before any thread.
class MpiSession {
 public:
  MpiSession();
  ~MpiSession();
  MpiSession(const MpiSession&) = delete;
  MpiSession& operator=(const MpiSession&) = delete;

  // Ends every rank of the job.
  [[noreturn]] static void abort(int status);
  static std::string library_version();
  // Where MPI keeps the files behind shared windows.
  static std::filesystem::path shared_memory_folder();

 private:
  std::optional<WindowFolder> folder_;  // of those files
};

}  // namespace syncyte
