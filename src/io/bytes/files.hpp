#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "core/bytes.hpp"
#include "parallel/janitor.hpp"

namespace syncyte {

// An output, written under a temporary name beside its final one. It is removed unless it is committed, even
// if the process is killed.
class PendingFile {
 public:
  // With a `mark` from random_mark, the temporary name is this job's alone: no rival writes to it, and a rank
  // that finds a file of that name has found this one.
  explicit PendingFile(std::filesystem::path destination, std::string_view mark = "");

  static std::filesystem::path temporary_name(const std::filesystem::path& destination,
                                              std::string_view mark = "");
  const std::filesystem::path& path() const { return temporary_.path(); }
  // The contents reach the disk before the name does.
  void commit();

 private:
  std::filesystem::path destination_;
  Janitor temporary_;
};

// Sixteen random hexadecimal digits.
std::string random_mark();
// Waits until what this node has written to a file is on the disk.
void sync_file(const std::filesystem::path& path);
// Whether this file is there, and several nodes may write their own parts of it. A FUSE mount of an object
// store takes a whole file from each, and keeps the last.
bool takes_many_writers(const std::filesystem::path& path);

// Keeps other jobs from writing an output. The system lets go of the lock when its process dies, so it cannot
// be left stuck. It refuses if another job has it. Where the file system has no locks, it holds nothing.
class OutputLock {
 public:
  // Of a file.
  explicit OutputLock(const std::filesystem::path& output);
  ~OutputLock();
  OutputLock(const OutputLock&) = delete;
  OutputLock& operator=(const OutputLock&) = delete;

  // Removes what jobs that lost their node left of this file, which the lock must cover.
  void remove_leftovers(const std::filesystem::path& destination) const;

 protected:
  OutputLock(const std::filesystem::path& output, const std::filesystem::path& lock_file);

 private:
  int descriptor_ = -1;
  bool is_held_ = false;
  std::optional<Janitor> file_;
};

class FolderLock : public OutputLock {
 public:
  static constexpr const char* name = ".lock";

  explicit FolderLock(const std::filesystem::path& folder) : OutputLock(folder, folder / name) {}
};

// A file read and written by position.
class BinaryFile {
 public:
  // Failures in this one are InputErrors.
  static BinaryFile open(const std::filesystem::path& path);
  // Creates it if it is missing.
  static BinaryFile open_for_update(const std::filesystem::path& path);
  // A file with no name, which therefore cannot outlive the process.
  static BinaryFile temporary(const std::filesystem::path& directory);

  BinaryFile(BinaryFile&& other) noexcept;
  BinaryFile& operator=(BinaryFile&&) = delete;
  ~BinaryFile();

  const std::string& name() const { return name_; }
  Index size() const;
  void read(Index offset, std::span<std::uint8_t> out) const;
  void write(Index offset, ByteView bytes) const;
  void resize(Index bytes) const;
  // Takes the room for all of it now, if the file system can, so that filling it in cannot meet a full disk.
  void reserve() const;
  // The CRC-32 of some bytes, read in bounded memory.
  std::uint32_t checksum(Range bytes) const;
  // Asks the system to start fetching these bytes.
  void will_read(Range bytes) const;
  // Waits until what was written is on the disk, from which it will then be read.
  void leave_cache() const;
  // Starts to write what the system still holds, and frees the memory of what is already on the disk.
  void write_behind() const;
  // Waits until no other opening of the file has locked this byte, which need not lie within it. False where
  // the file system has no locks.
  bool lock(Index byte) const;
  void unlock(Index byte) const;

 private:
  BinaryFile(int descriptor, std::string name, bool is_input);
  [[noreturn]] void report(std::string_view action, int error) const;

  int descriptor_;
  std::string name_;
  bool is_input_;
};

// `stem`, followed by what tells this call from any other.
std::string unique_name(std::string_view stem);

void write_text_file(const std::filesystem::path& path, std::string_view text);

// Refuses a path that is not a regular file which can be read.
void require_readable_file(const std::filesystem::path& path);
// Refuses, naming `option`, if no file can be made in `directory`.
void require_writable_directory(const std::filesystem::path& directory, std::string_view option);
// The same for a file that a command is to write, which may exist only if `overwrite`.
void require_writable_file(const std::filesystem::path& path, bool overwrite);
// Refuses, naming `option`, if the file system of `directory` has less room than `bytes`.
void require_room(const std::filesystem::path& directory, Index bytes, std::string_view option);
// Refuses if `output` is the file `input`.
void require_distinct(const std::filesystem::path& input, const std::filesystem::path& output);

std::uint32_t crc32(ByteView bytes, std::uint32_t so_far = 0);

}  // namespace syncyte
