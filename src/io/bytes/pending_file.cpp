// Outputs: their temporary names, their locks, and their way to the disk.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <random>

#include "core/machine.hpp"
#include "core/text.hpp"
#include "io/bytes/digest.hpp"

namespace syncyte {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view partial_ending = ".partial";

// Some file systems cannot, and say so with EINVAL.
std::error_code synchronize(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const int error = descriptor < 0 || fsync(descriptor) != 0 ? errno : 0;
  if (descriptor >= 0) close(descriptor);
  return {error == EINVAL ? 0 : error, std::generic_category()};
}

void require_written(const fs::path& path, std::error_code error) {
  if (!error) return;
  fail("{} could not be written: {}. Check the room and the permissions there.", printable(path.string()),
       error.message());
}

fs::path folder_of(const fs::path& file) {
  return file.has_parent_path() ? file.parent_path() : ".";
}

// A long name is cut, to leave room for the ending.
fs::path hidden_beside(const fs::path& file, const std::string& ending) {
  return file.parent_path() / ("." + file.filename().string().substr(0, 200) + ending);
}

}  // namespace

PendingFile::PendingFile(fs::path destination, std::string_view mark)
    : destination_(std::move(destination)), temporary_(temporary_name(destination_, mark)) {
  std::error_code ignored;
  fs::remove(path(), ignored);  // left by a node that went down
}

fs::path PendingFile::temporary_name(const fs::path& destination, std::string_view mark) {
  return hidden_beside(destination, fmt::format("{}{}{}", mark.empty() ? "" : ".", mark, partial_ending));
}

void PendingFile::commit() {
  std::error_code error = synchronize(path());
  if (!error) fs::rename(path(), destination_, error);
  require_written(destination_, error);
  // The file is whole and in place whether or not its folder can be synced.
  error = synchronize(folder_of(destination_));
}

std::string random_mark() {
  std::random_device source;
  return in_hex(std::uniform_int_distribution<std::uint64_t>()(source));
}

void sync_file(const fs::path& path) {
  require_written(path, synchronize(path));
}

bool takes_many_writers(const fs::path& path) {
  constexpr int fuse_magic = 0x65735546;
  struct statfs status{};
  return statfs(path.c_str(), &status) == 0 && status.f_type != fuse_magic;
}

OutputLock::OutputLock(const fs::path& output) : OutputLock(output, hidden_beside(output, ".lock")) {}

// GPFS holds fcntl's locks across nodes, and flock's only within one. This kind belongs to the descriptor, so
// the janitor can hold it too.
OutputLock::OutputLock(const fs::path& output, const fs::path& lock_file) {
  // A job that was just killed may take a moment to die.
  for (int attempt = 0; attempt < 20; ++attempt) {
    descriptor_ = open(lock_file.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (descriptor_ < 0) return;
    struct flock whole{.l_type = F_WRLCK};
    is_held_ = fcntl(descriptor_, F_OFD_SETLK, &whole) == 0;
    const bool is_taken = !is_held_ && (errno == EAGAIN || errno == EACCES);
    // Its last holder may have removed the file since it was opened.
    struct stat opened{};
    struct stat named{};
    if (!is_taken && fstat(descriptor_, &opened) == 0 && stat(lock_file.c_str(), &named) == 0 &&
        opened.st_ino == named.st_ino) {
      file_.emplace(lock_file, descriptor_);
      const std::string owner = fmt::format("process {} on {}\n", getpid(), host_name());
      std::ignore = write(descriptor_, owner.data(), owner.size());
      return;
    }
    close(descriptor_);
    usleep(100'000);
  }
  std::string owner;
  std::getline(std::ifstream(lock_file), owner);
  refuse("{} is in use by another job ({}). Wait for it to end, or give another --out.",
         printable(output.string()), printable(owner));
}

OutputLock::~OutputLock() {
  file_.reset();
  if (descriptor_ >= 0) close(descriptor_);
}

void OutputLock::remove_leftovers(const fs::path& destination) const {
  if (!is_held_) return;
  const std::string start = hidden_beside(destination, ".").filename().string();
  const std::size_t mark_size = in_hex(0).size();
  std::error_code ignored;
  fs::remove(PendingFile::temporary_name(destination), ignored);
  for (const auto& entry : fs::directory_iterator(folder_of(destination), ignored)) {
    const std::string name = entry.path().filename().string();
    const std::size_t mark_end = start.size() + mark_size;
    // libzip adds an ending of its own while it writes.
    if (name.starts_with(start) && name.find_first_not_of("0123456789abcdef", start.size()) == mark_end &&
        name.substr(mark_end).starts_with(partial_ending))
      fs::remove_all(entry.path(), ignored);
  }
}

}  // namespace syncyte
