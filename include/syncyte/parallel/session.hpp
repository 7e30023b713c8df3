#pragma once

#include <string>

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
};

}  // namespace syncyte
