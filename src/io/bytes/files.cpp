#include "io/bytes/files.hpp"

#include <fcntl.h>
#include <libdeflate.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "core/machine.hpp"
#include "core/text.hpp"

namespace syncyte {
namespace {

namespace fs = std::filesystem;

std::string describe(int error) {
  return std::generic_category().message(error);
}

// -1, with errno set, on failure.
int open_unnamed(const fs::path& directory) {
  std::string pattern = (directory / ".syncyte-XXXXXX").string();
  const int descriptor = mkostemp(pattern.data(), O_CLOEXEC);
  if (descriptor >= 0) unlink(pattern.c_str());
  return descriptor;
}

bool set_lock(int descriptor, Index byte, short type) {
  const struct flock request{.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
  while (fcntl(descriptor, F_OFD_SETLKW, &request) != 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

}  // namespace

BinaryFile::BinaryFile(int descriptor, std::string name, bool is_input)
    : descriptor_(descriptor), name_(std::move(name)), is_input_(is_input) {
  if (descriptor < 0) report(is_input ? "opened" : "written", errno);
}

BinaryFile::BinaryFile(BinaryFile&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)),
      name_(std::move(other.name_)),
      is_input_(other.is_input_) {}

BinaryFile::~BinaryFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

BinaryFile BinaryFile::open(const fs::path& path) {
  std::string name = printable(path.string());
  return {::open(path.c_str(), O_RDONLY | O_CLOEXEC), std::move(name), true};
}

BinaryFile BinaryFile::open_for_update(const fs::path& path) {
  std::string name = printable(path.string());
  return {::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666), std::move(name), false};
}

BinaryFile BinaryFile::temporary(const fs::path& directory) {
  std::string name = "A temporary file in " + printable(directory.string());
  return {open_unnamed(directory), std::move(name), false};
}

void BinaryFile::report(std::string_view action, int error) const {
  if (is_input_)
    refuse("{} could not be {}: {}. Check the file and its permissions.", name_, action, describe(error));
  fail("{} could not be {}: {}. Check the room and the permissions there.", name_, action, describe(error));
}

Index BinaryFile::size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) report("read", errno);
  return status.st_size;
}

void BinaryFile::read(Index offset, std::span<std::uint8_t> out) const {
  while (!out.empty()) {
    const ssize_t done = pread(descriptor_, out.data(), out.size(), offset);
    if (done < 0 && errno == EINTR) continue;
    if (done <= 0) report("read", done == 0 ? ENODATA : errno);
    out = out.subspan(done);
    offset += done;
  }
}

void BinaryFile::write(Index offset, ByteView bytes) const {
  while (!bytes.empty()) {
    const ssize_t done = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (done < 0 && errno == EINTR) continue;
    if (done < 0) report("written", errno);
    bytes = bytes.subspan(done);
    offset += done;
  }
}

void BinaryFile::resize(Index bytes) const {
  if (ftruncate(descriptor_, bytes) != 0) report("written", errno);
}

// posix_fallocate would write every block where the file system has no such call.
void BinaryFile::reserve() const {
  while (fallocate(descriptor_, 0, 0, size()) != 0) {
    if (errno == ENOSPC || errno == EDQUOT) report("written", errno);
    if (errno != EINTR) return;
  }
}

std::uint32_t BinaryFile::checksum(Range bytes) const {
  constexpr Index piece_bytes = 1 << 18;
  Bytes buffer;
  std::uint32_t result = 0;
  for (Index i = 0; i < bytes.pieces(piece_bytes); ++i) {
    const Range piece = bytes.piece(i, piece_bytes);
    buffer.resize(piece.size());
    read(piece.begin, buffer);
    result = crc32(buffer, result);
  }
  return result;
}

void BinaryFile::leave_cache() const {
  if (fsync(descriptor_) != 0) report("written", errno);
  write_behind();
}

void BinaryFile::write_behind() const {
  posix_fadvise(descriptor_, 0, 0, POSIX_FADV_DONTNEED);
}

void BinaryFile::will_read(Range bytes) const {
  posix_fadvise(descriptor_, bytes.begin, bytes.size(), POSIX_FADV_WILLNEED);
}

bool BinaryFile::lock(Index byte) const {
  return set_lock(descriptor_, byte, F_WRLCK);
}

void BinaryFile::unlock(Index byte) const {
  set_lock(descriptor_, byte, F_UNLCK);
}

std::string unique_name(std::string_view stem) {
  return fmt::format("{}-{}-{}", stem, host_name(), random_mark());
}

void write_text_file(const fs::path& path, std::string_view text) {
  fs::remove(path);
  BinaryFile::open_for_update(path).write(0, bytes_of(std::span(text)));
}

void require_readable_file(const fs::path& path) {
  const std::string name = printable(path.string());
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (status.type() == fs::file_type::not_found) {
    std::vector<std::string> neighbours;
    for (const auto& entry :
         fs::directory_iterator(path.has_parent_path() ? path.parent_path() : ".", error)) {
      // A locked folder is the output of a running job, which may be this one.
      if (entry.path().extension() == path.extension() && !fs::exists(entry.path() / FolderLock::name, error))
        neighbours.push_back(entry.path().filename().string());
    }
    std::ranges::sort(neighbours);
    refuse("{}: no such file.{} Check the path.", name, suggestion(path.filename().string(), neighbours));
  }
  if (!error && status.type() != fs::file_type::regular) {
    refuse("{} is {}, not a file. Give the path of a file.", name,
           fs::is_directory(status) ? "a folder" : "a pipe or a device");
  }
  BinaryFile::open(path);
}

void require_writable_directory(const fs::path& directory, std::string_view option) {
  const int descriptor = open_unnamed(directory);
  if (descriptor < 0) {
    const int error = errno;
    refuse("No file can be written in {}: {}. Give another {}.", printable(directory.string()),
           describe(error), option);
  }
  close(descriptor);
}

void require_writable_file(const fs::path& path, bool overwrite) {
  std::error_code error;
  const std::string name = printable(path.string());
  if (!path.has_filename() || (fs::exists(path, error) && !fs::is_regular_file(path, error))) {
    refuse("{} is a folder or a device. Give --out the name of a file.", name);
  }
  if (!overwrite && fs::exists(path, error))
    refuse("{} exists. Give another --out, or --overwrite to replace it.", name);
  require_writable_directory(path.has_parent_path() ? path.parent_path() : ".", "--out");
}

void require_room(const fs::path& directory, Index bytes, std::string_view option) {
  const fs::path folder = directory.empty() ? "." : directory;
  std::error_code error;
  const fs::space_info space = fs::space(folder, error);
  // Some network mounts give no sizes at all.
  if (error || space.capacity == 0 || std::cmp_greater_equal(space.available, bytes)) return;
  refuse("{} has {} free, and about {} is needed. Make room, or give another {}.", printable(folder.string()),
         format_bytes(static_cast<Index>(space.available)), format_bytes(bytes), option);
}

void require_distinct(const fs::path& input, const fs::path& output) {
  std::error_code error;
  if (fs::equivalent(input, output, error)) {
    refuse("{} is the input, which is never written to. Give another --out.", printable(output.string()));
  }
}

// libdeflate takes a null pointer as a request for the initial value.
std::uint32_t crc32(ByteView bytes, std::uint32_t so_far) {
  return bytes.empty() ? so_far : libdeflate_crc32(so_far, bytes.data(), bytes.size());
}

}  // namespace syncyte
