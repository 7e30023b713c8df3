#pragma once

#include <map>
#include <memory>
#include <utility>

#include "io/bytes/files.hpp"

namespace syncyte {

// A nameless file that only grows.
class ScratchFile {
 public:
  explicit ScratchFile(BinaryFile file) : file_(std::move(file)) {}

  // Each returns where the bytes start.
  Index reserve(Index bytes) { return std::exchange(size_, size_ + bytes); }
  Index append(ByteView bytes);
  const BinaryFile& file() const { return file_; }

 private:
  BinaryFile file_;
  Index size_ = 0;
};

// What a rank has converted, kept for when the input is opened again.
class Scratch {
 public:
  explicit Scratch(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // Refuses a folder where no file can be made.
  const std::filesystem::path& folder();
  // It is made at the first call.
  const std::shared_ptr<ScratchFile>& file();

  // What was kept under this key, or else `make()`, which is then kept.
  template <class T, class Make>
  std::shared_ptr<const T> remember(const std::string& key, const Make& make) {
    std::shared_ptr<const void>& kept = kept_[key];
    if (!kept) kept = std::make_shared<const T>(make());
    return std::static_pointer_cast<const T>(kept);
  }

 private:
  std::filesystem::path folder_;
  bool folder_checked_ = false;
  std::shared_ptr<ScratchFile> file_;
  std::map<std::string, std::shared_ptr<const void>> kept_;
};

// A column of text in a scratch file: added to, finished, and then read.
class SpooledTexts {
 public:
  explicit SpooledTexts(std::shared_ptr<ScratchFile> file) : file_(std::move(file)) {}

  void add(std::string_view text);
  void finish();

  Index size() const { return size_; }
  std::vector<std::string> read(Range rows) const;

 private:
  struct Block {
    Range rows;
    Range bytes;
  };

  std::shared_ptr<ScratchFile> file_;
  Index size_ = 0;
  Bytes pending_;
  std::vector<Block> blocks_;
};

}  // namespace syncyte
