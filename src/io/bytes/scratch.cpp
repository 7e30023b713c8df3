#include "io/bytes/scratch.hpp"

#include <cstdlib>

namespace syncyte {

Index ScratchFile::append(ByteView bytes) {
  const Index start = reserve(std::ssize(bytes));
  file_.write(start, bytes);
  return start;
}

const std::filesystem::path& Scratch::folder() {
  if (folder_.empty()) {
    const char* const usual = std::getenv("TMPDIR");
    folder_ = usual == nullptr || *usual == '\0' ? "/tmp" : usual;
  }
  if (!folder_checked_) require_writable_directory(folder_, "--scratch");
  folder_checked_ = true;
  return folder_;
}

const std::shared_ptr<ScratchFile>& Scratch::file() {
  if (!file_) file_ = std::make_shared<ScratchFile>(BinaryFile::temporary(folder()));
  return file_;
}

void SpooledTexts::add(std::string_view text) {
  append_varint(pending_, std::ssize(text));
  append(pending_, bytes_of(std::span(text)));
  ++size_;
  if (pending_.size() >= 1U << 15U) finish();
}

void SpooledTexts::finish() {
  if (pending_.empty()) return;
  const Index start = file_->append(pending_);
  blocks_.push_back(
      {{blocks_.empty() ? 0 : blocks_.back().rows.end, size_}, {start, start + std::ssize(pending_)}});
  pending_ = Bytes();
}

std::vector<std::string> SpooledTexts::read(Range rows) const {
  std::vector<std::string> texts;
  texts.reserve(rows.size());
  Bytes bytes;
  auto block =
      std::ranges::partition_point(blocks_, [&](const Block& other) { return other.rows.end <= rows.begin; });
  for (; block != blocks_.end() && block->rows.begin < rows.end; ++block) {
    bytes.resize(block->bytes.size());
    file_->file().read(block->bytes.begin, bytes);
    ByteReader in(bytes);
    for (Index row = block->rows.begin; row < block->rows.end; ++row) {
      const ByteView text = in.take(in.varint());
      if (rows.contains(row)) texts.emplace_back(text.begin(), text.end());
    }
  }
  return texts;
}

}  // namespace syncyte
