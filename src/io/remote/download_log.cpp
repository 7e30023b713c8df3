#include "io/remote/download_log.hpp"

#include <array>

namespace syncyte {
namespace {

using RecordLengths = std::array<Index, 2>;
constexpr Index end_of_log = 0;

}  // namespace

// Locks on bytes of the file stand for other things: byte 0 for its end, and a later one for a key. They keep
// out other ranks, and not other threads.
class DownloadLog::Claim {
 public:
  Claim(const DownloadLog& log, Index byte) : log_(log), byte_(byte) {
    if (log.is_shared_ && !log.file_.lock(byte))
      fail("{} could not be locked. Give another --scratch.", log.file_.name());
  }
  ~Claim() {
    if (log_.is_shared_) log_.file_.unlock(byte_);
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

 private:
  const DownloadLog& log_;
  Index byte_;
};

void DownloadLog::catch_up() {
  for (const Index size = file_.size(); end_ < size;) {
    RecordLengths lengths{};
    file_.read(end_, writable_bytes_of(std::span<Index>(lengths)));
    std::string key(lengths[0], '\0');
    file_.read(end_ + Index{sizeof(lengths)}, writable_bytes_of(std::span(key)));
    const Index start = end_ + Index{sizeof(lengths)} + lengths[0];
    end_ = start + lengths[1];
    places_.emplace(std::move(key), Range{start, end_});
  }
}

std::optional<Range> DownloadLog::find(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  const Claim end(*this, end_of_log);
  catch_up();
  const auto found = places_.find(key);
  return found == places_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Range> DownloadLog::add(const std::string& key, ByteView contents) {
  const std::scoped_lock lock(mutex_);
  const Claim end(*this, end_of_log);
  catch_up();
  Bytes head;
  append_value(head, RecordLengths{std::ssize(key), std::ssize(contents)});
  append(head, bytes_of(std::span(key)));
  const Range place{end_ + std::ssize(head), end_ + std::ssize(head) + std::ssize(contents)};
  if (place.end > room_) return std::nullopt;
  try {
    file_.write(end_, head);
    file_.write(place.begin, contents);
  } catch (const std::runtime_error&) {
    // Something else has filled the disk, or a quota is spent.
    file_.resize(end_);
    room_ = 0;
    return std::nullopt;
  }
  end_ = place.end;
  return places_[key] = place;
}

std::optional<Range> DownloadLog::find_or_add(const std::string& key, const std::function<ByteView()>& make) {
  const Claim of_key(*this, 1 + static_cast<Index>(std::hash<std::string>()(key) >> 2U));
  const std::optional<Range> place = find(key);
  return place ? place : add(key, make());
}

}  // namespace syncyte
