#pragma once

#include <iconv.h>
#include <zlib.h>

#include <filesystem>
#include <memory>
#include <string>

#include "core/bytes.hpp"

namespace syncyte {

// The most bytes in a line, or in a quoted field that spans lines.
inline constexpr Index max_line_bytes = 256 << 20;

// The lines of a text file in UTF-8. It may be gzipped, in UTF-16 with a byte-order mark or in Windows-1252,
// and its lines may end in any way. A file that starts like a known binary one is refused with the cure.
class LineReader {
 public:
  // An `encoding`, as iconv names them, is that of a file with no byte-order mark.
  explicit LineReader(const std::filesystem::path& path, const std::string& encoding = "");

  const std::string& name() const { return name_; }  // for messages
  // False at the end. The view lasts until the next call.
  bool next(std::string_view& line);
  // Of the last line, from 1.
  Index number() const { return number_; }
  Index bytes_read() const;
  // A warning for the user if a line so far was taken as Windows-1252, and otherwise nothing.
  const std::string& doubt() const { return doubt_; }

 private:
  bool read_more();
  std::string read_raw(std::size_t bytes);
  std::string from_utf16(std::string raw);
  std::string from_encoding(const std::string& raw);

  std::string name_;
  std::unique_ptr<gzFile_s, decltype(&gzclose)> file_;
  int utf16_high_byte_ = -1;  // its place in each pair, if the file is UTF-16
  std::string encoding_;
  std::shared_ptr<std::remove_pointer_t<iconv_t>> converter_;
  std::string unconverted_;  // the start of a letter that a block cut
  std::string doubt_;
  std::string buffer_;
  std::size_t next_ = 0;  // in buffer_
  bool after_return_ = false;
  std::string recoded_;
  Index number_ = 0;
};

// Refuses a name that iconv does not know.
void require_encoding(const std::string& encoding);

}  // namespace syncyte
