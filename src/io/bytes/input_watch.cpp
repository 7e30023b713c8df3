#include "io/bytes/input_watch.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/text.hpp"
#include "io/bytes/files.hpp"

namespace syncyte {

// Opening the file makes NFS ask its server, where stat alone may answer from a cache.
InputWatch::Stamp InputWatch::Stamp::of(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return {};
  struct stat status{};
  const bool is_file = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  close(descriptor);
  if (!is_file) return {};
  const auto nanoseconds = [](timespec time) {
    return time.tv_sec % (Index{1} << 32) * 1'000'000'000 + time.tv_nsec;
  };
  return {status.st_size, nanoseconds(status.st_mtim), nanoseconds(status.st_ctim), status.st_ino};
}

// A new link or permission changes only the status, and a FUSE mount may renumber its inodes. Another file of
// the same size and date, moved into its place, changes both.
bool InputWatch::Stamp::is_as(const Stamp& other) const {
  return size == other.size && modified == other.modified &&
         (inode == other.inode || status_changed == other.status_changed);
}

void InputWatch::note(const std::filesystem::path& path) {
  const Stamp now = Stamp::of(path);
  Stamp& first = files_.try_emplace(path.string(), now).first->second;
  if (!first.is_watched) first = now;
  if (!first.is_as(now)) refuse_changed(printable(path.string()));
}

void InputWatch::protect(const std::filesystem::path& path) {
  if (path.empty() || files_.contains(path.string())) return;
  (files_[path.string()] = Stamp::of(path)).is_watched = false;
}

void InputWatch::require_same_files() const {
  if (is_stopped_) return;
  for (const auto& [path, first] : files_) {
    if (first.is_watched && !first.is_as(Stamp::of(path))) refuse_changed(printable(path));
  }
}

void InputWatch::require_same_addresses() const {
  if (is_stopped_) return;
  for (const auto& check : address_checks_) check();
}

void InputWatch::require_not_read(const std::filesystem::path& output) const {
  if (std::error_code unseen; std::filesystem::is_directory(output, unseen)) {
    for (const auto& [path, stamp] : files_) {
      for (auto up = std::filesystem::weakly_canonical(path, unseen); up.has_relative_path();
           up = up.parent_path())
        require_distinct(up, output);
    }
  }
  const Index size = Stamp::of(output).size;
  if (size < 0) return;
  for (const auto& [path, stamp] : files_) {
    if (stamp.size == size) require_distinct(path, output);
  }
}

void refuse_changed(const std::string& name) {
  refuse("{} changed while it was read. Start again once it is complete.", name);
}

}  // namespace syncyte
