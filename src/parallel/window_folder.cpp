#include "parallel/window_folder.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <random>

#include "core/machine.hpp"

namespace syncyte {
namespace {

// Only the kernel that holds a lock is sure to know of it, so a name says which that is. The folders of
// versions that took no lock have other names, and are never cleared.
std::string start_of_name() {
  std::string boot;
  if (!(std::ifstream("/proc/sys/kernel/random/boot_id") >> boot)) boot = host_name();
  return fmt::format("syncyte-windows-{}-", boot);
}

// A descriptor that holds the lock on this user's folder at `path`, or -1.
int lock_own_folder(const std::filesystem::path& path, int how) {
  const int folder = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (folder < 0) return -1;
  struct stat opened{};
  struct stat named{};
  // The lock's last holder may have removed the folder since it was opened.
  if (fstat(folder, &opened) == 0 && opened.st_uid == geteuid() && flock(folder, how) == 0 &&
      lstat(path.c_str(), &named) == 0 && named.st_ino == opened.st_ino)
    return folder;
  close(folder);
  return -1;
}

}  // namespace

WindowFolder::WindowFolder(const std::filesystem::path& parent)
    : janitor_(parent / fmt::format("{}{}-{:x}", start_of_name(), getpid(), std::random_device()())) {
  // Until it is locked, another rank may take it for abandoned. One that is still there has no locks.
  while (lock_ < 0 && mkdir(path().c_str(), S_IRWXU) == 0) lock_ = lock_own_folder(path(), LOCK_EX);
}

WindowFolder::~WindowFolder() {
  if (lock_ >= 0) close(lock_);
}

void WindowFolder::clear_abandoned(const std::filesystem::path& parent) {
  const std::string start = start_of_name();
  std::error_code error;
  for (std::filesystem::directory_iterator entry(parent, error); entry != end(entry);
       entry.increment(error)) {
    if (!entry->path().filename().string().starts_with(start)) continue;
    const int lock = lock_own_folder(entry->path(), LOCK_EX | LOCK_NB);
    if (lock < 0) continue;
    std::filesystem::remove_all(entry->path(), error);
    close(lock);
  }
}

}  // namespace syncyte
