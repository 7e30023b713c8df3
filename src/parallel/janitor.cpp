#include "parallel/janitor.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

namespace syncyte {

Janitor::Janitor(std::filesystem::path path, int held) : path_(std::move(path)) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
  pipe_ = ends[1];

  // It holds none of the launcher's pipes, and is outside the process group that the launcher kills.
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[0], STDIN_FILENO);
  constexpr int held_there = STDERR_FILENO + 1;
  posix_spawn_file_actions_adddup2(&files, held < 0 ? STDIN_FILENO : held, held_there);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  std::error_code ignored;
  for (const auto& open : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    if (const int descriptor = std::stoi(open.path().filename()); descriptor > held_there)
      posix_spawn_file_actions_addclose(&files, descriptor);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

  const std::array<const char*, 6> words{"sh", "-c",
                                         "trap '' INT TERM HUP USR1; read -r line; exec rm -rf -- \"$1\"",
                                         "syncyte-janitor", path_.c_str()};
  const std::array<const char*, 2> environment{"PATH=/usr/bin:/bin"};
  if (posix_spawn(&shell_, "/bin/sh", &files, &attributes, const_cast<char**>(words.data()),
                  const_cast<char**>(environment.data())) != 0)
    shell_ = -1;
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  close(ends[0]);
}

Janitor::~Janitor() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
  if (shell_ > 0) {
    kill(shell_, SIGKILL);
    waitpid(shell_, nullptr, 0);
  }
  if (pipe_ >= 0) close(pipe_);
}

}  // namespace syncyte
