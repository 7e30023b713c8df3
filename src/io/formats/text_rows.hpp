#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/range.hpp"
#include "core/reporter.hpp"

// Short text files as editors and spreadsheets save them: gzipped or not; UTF-8, UTF-16 or Windows-1252; with
// any line ends. A workbook or another binary file is refused with the cure.
namespace syncyte {

struct TextLine {
  Index number;  // from 1
  std::string text;
};

// The lines that are not blank, trimmed, in UTF-8. Quotes and comments are left to the caller.
std::vector<TextLine> read_text_lines(const std::filesystem::path& path);
// The same with the value of --encoding, which may be empty.
std::vector<TextLine> read_text_lines(const std::filesystem::path& path, const std::string& encoding);

struct TextRow {
  Index line;
  std::vector<std::string> fields;  // unquoted and trimmed, without the empty ones at the end
};

// The rows that are not blank and do not start with #, split at tabs, commas or semicolons, whichever the
// file uses. A title or a header comes back as a row like any other.
std::vector<TextRow> read_text_rows(const std::filesystem::path& path);
// The same with the value of --encoding. It warns of a file that it takes as Windows-1252.
std::vector<TextRow> read_text_rows(const std::filesystem::path& path, const std::string& encoding,
                                    Reporter& reporter);

}  // namespace syncyte
