#pragma once

#include <functional>
#include <mutex>
#include <unordered_map>

#include "io/bytes/files.hpp"

namespace syncyte {

// What has been downloaded, in a nameless file that the ranks of a node may share: records of two lengths, a
// key and its contents. Any thread may call it.
class DownloadLog {
 public:
  // It grows to at most `room` bytes. A file that `is_shared` must take locks.
  DownloadLog(BinaryFile file, bool is_shared, Index room)
      : file_(std::move(file)), is_shared_(is_shared), room_(room) {}

  // Where the contents of `key` are. If no rank has put them there, it adds what `make` gives, while other
  // ranks that want the same wait. Nothing if there was no room for them.
  std::optional<Range> find_or_add(const std::string& key, const std::function<ByteView()>& make);
  const BinaryFile& file() const { return file_; }

 private:
  class Claim;

  // Takes in the records that other ranks have added. The end of the file must be claimed.
  void catch_up();
  std::optional<Range> find(const std::string& key);
  std::optional<Range> add(const std::string& key, ByteView contents);

  BinaryFile file_;
  bool is_shared_;
  std::mutex mutex_;
  Index room_;
  Index end_ = 0;
  std::unordered_map<std::string, Range> places_;
};

}  // namespace syncyte
