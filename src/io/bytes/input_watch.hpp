#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/range.hpp"

namespace syncyte {

// The files that one rank reads for a command. It notices one that changes meanwhile, and one that an output
// would replace. Only the main thread may call it.
class InputWatch {
 public:
  // Before each opening of a file, or of a place where a file may be. Refuses one that has changed since the
  // first.
  void note(const std::filesystem::path& path);
  // Takes what refuses if something that was read from an address has changed.
  void note_addresses(std::function<void()> check) { address_checks_.push_back(std::move(check)); }
  // A file that is read in one go, and may change afterwards. An empty path is passed over.
  void protect(const std::filesystem::path& path);

  // Each refuses if one that was noted has changed since.
  void require_same_files() const;
  void require_same_addresses() const;
  // The command has all that it needs of them, so they may change from now on.
  void stop() { is_stopped_ = true; }

  // Refuses an output that is one of the files.
  void require_not_read(const std::filesystem::path& output) const;

 private:
  struct Stamp {
    Index size = -1;  // of no file
    Index modified = 0;
    Index status_changed = 0;
    std::uint64_t inode = 0;
    bool is_watched = true;

    static Stamp of(const std::filesystem::path& path);
    bool is_as(const Stamp& other) const;
  };

  std::map<std::string, Stamp> files_;
  std::vector<std::function<void()>> address_checks_;
  bool is_stopped_ = false;
};

[[noreturn]] void refuse_changed(const std::string& name);

}  // namespace syncyte
