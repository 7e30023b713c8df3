#pragma once

#include <optional>
#include <vector>

#include "io/bytes/line_reader.hpp"
#include "io/formats/text_rows.hpp"

namespace syncyte {

using Fields = std::vector<std::string_view>;

// The rows of a CSV file or the like, whose delimiter is told from its first lines. Blank rows are skipped.
class DelimitedReader {
 public:
  // `candidates` are the delimiters to choose among, the likeliest first. A space at their end stands for
  // runs of spaces, if no other cuts most lines.
  DelimitedReader(const std::filesystem::path& path, std::string_view candidates,
                  const std::string& encoding);

  // False at the end. The fields are unquoted and trimmed, and last until the next call.
  bool next(Fields& fields);

  const std::string& name() const { return lines_.name(); }
  char delimiter() const { return delimiter_; }
  // Where the last row started.
  Index line() const { return line_; }
  const std::string& doubt() const { return lines_.doubt(); }
  Index bytes_read() const { return lines_.bytes_read(); }

 private:
  void split(std::string_view text, Fields& fields) const;
  void split_quoted(std::string_view text, Fields& fields);

  LineReader lines_;
  char delimiter_;
  Index line_ = 0;
  std::string unquoted_;
};

// A table with a header: what is above the header, and the columns that are empty at either side, are left
// out.
class TextTableReader {
 public:
  TextTableReader(const std::filesystem::path& path, const std::string& encoding);

  // R leaves out the heading of the row names, which is then empty here.
  const std::vector<std::string>& header() const { return header_; }
  Index header_line() const { return header_line_; }
  // The first rows, each as wide as the header.
  const std::vector<TextRow>& sample() const { return sample_; }
  // Gives as many fields as the header has. Those that a short row lacks are empty; a long row is refused.
  bool next(Fields& fields);
  const DelimitedReader& rows() const { return rows_; }

 private:
  DelimitedReader rows_;
  std::vector<std::string> header_;
  std::vector<TextRow> sample_;
  Index header_line_ = 0;
  std::size_t margin_ = 0;  // empty columns at the left
};

// A number with a decimal point, or with a decimal comma.
std::optional<double> parse_decimal(std::string_view text);
// Whether it is like 1,234, whose comma, or whatever `mark` is, may mark decimals or thousands.
bool may_mark_thousands(std::string_view text, char mark);

}  // namespace syncyte
