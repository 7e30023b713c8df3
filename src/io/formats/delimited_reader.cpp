#include "io/formats/delimited_reader.hpp"

#include <map>
#include <set>

#include "core/text.hpp"

namespace syncyte {
namespace {

// How much of a file is looked at to tell its delimiter and its header.
constexpr std::size_t sampled_rows = 60;
constexpr std::size_t sampled_fields = 1 << 20;
// Commas come late, since they are also decimal marks.
constexpr std::string_view table_delimiters = "\t;,| ";

// Excel's way of stating the delimiter.
bool is_delimiter_line(std::string_view line) {
  return line.size() == 5 && line.starts_with("sep=");
}

// The commonest key, and of those the largest, with its count.
std::pair<std::size_t, Index> commonest(const std::map<std::size_t, Index>& counts) {
  std::pair<std::size_t, Index> best{0, 0};
  for (const auto& entry : counts) {
    if (entry.second >= best.second) best = entry;
  }
  return best;
}

// The one that cuts the most lines into equally many fields.
char find_delimiter(LineReader lines, std::string_view candidates) {
  const bool spaces_may_delimit = candidates.ends_with(' ');
  if (spaces_may_delimit) candidates.remove_suffix(1);
  std::vector<std::map<std::size_t, Index>> lines_with(candidates.size());
  Index n_lines = 0;
  std::size_t bytes = 0;
  bool quoted = false;
  std::vector<std::size_t> found(candidates.size());
  for (std::string_view line; std::cmp_less(n_lines, sampled_rows) &&
                              (n_lines < 4 || bytes < 4 * sampled_fields) && lines.next(line);) {
    if (lines.number() == 1 && is_delimiter_line(line)) return line.back();
    if (!quoted && (trim(line).empty() || line.starts_with('#'))) continue;
    bytes += line.size();
    for (char previous = ' '; const char letter : line) {
      // Within a field that is not quoted, a quote is just a letter.
      if (letter == '"')
        quoted = !quoted && std::string_view("\t;,| =\"").find(previous) != std::string_view::npos;
      if (const auto i = candidates.find(letter); !quoted && i != std::string_view::npos) ++found[i];
      previous = letter;
    }
    if (quoted) continue;
    ++n_lines;
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (found[i] > 0) ++lines_with[i][std::exchange(found[i], 0)];
    }
  }
  const auto best =
      std::ranges::max_element(lines_with, {}, [](const auto& counts) { return commonest(counts).second; });
  if (spaces_may_delimit && 2 * commonest(*best).second < n_lines) return ' ';
  return candidates[best - lines_with.begin()];
}

bool is_blank(char letter) {
  return letter == ' ' || letter == '\t';
}

std::string_view trimmed(std::string_view field) {
  const auto is_plain = [](char letter) { return letter > ' ' && letter < 0x7F; };
  return field.empty() || (is_plain(field.front()) && is_plain(field.back())) ? field : trim(field);
}

bool is_comment(const TextRow& row) {
  return row.fields[0].starts_with('#');
}

Index count_filled(const TextRow& row) {
  return std::ranges::count_if(row.fields, [](const std::string& field) { return !field.empty(); });
}

// A row of headings has no number, and none of its texts comes again below, where some column has numbers or
// repeats.
bool looks_like_headings(std::span<const TextRow> rows) {
  const std::vector<std::string>& headings = rows[0].fields;
  bool stands_out = headings[0].empty();
  for (std::size_t column = 1; column < std::min<std::size_t>(headings.size(), 1000); ++column) {
    if (parse_decimal(headings[column])) return headings[0].empty();
    std::set<std::string_view> below;
    for (const TextRow& row : rows.subspan(1)) {
      if (column >= row.fields.size() || row.fields[column].empty()) continue;
      if (row.fields[column] == headings[column]) return false;
      if (!below.insert(row.fields[column]).second || parse_decimal(row.fields[column])) stands_out = true;
    }
  }
  return stands_out;
}

// Titles and comments are narrower than the table, or padded to its width with empty fields.
std::size_t find_header(std::span<const TextRow> rows, std::size_t width) {
  for (std::size_t i = 0; i + 1 < rows.size(); ++i) {
    const TextRow& row = rows[i];
    const Index filled = count_filled(row);
    if (std::cmp_less(2 * filled + 1, width) && 2 * filled < count_filled(rows[i + 1]) + 1 &&
        (filled <= 2 || row.fields.size() + 1 < width))
      continue;
    if (row.fields.size() + 1 < width && i < 20) continue;
    const bool in_doubt =
        is_comment(row) || row.fields.size() < width || (row.fields.back().empty() && !row.fields[0].empty());
    if (!in_doubt || !(is_comment(rows[i + 1]) || count_filled(rows[i + 1]) == 1 ||
                       looks_like_headings(rows.subspan(i + 1))))
      return i;
  }
  return 0;
}

}  // namespace

DelimitedReader::DelimitedReader(const std::filesystem::path& path, std::string_view candidates,
                                 const std::string& encoding)
    : lines_(path, encoding), delimiter_(find_delimiter(LineReader(path, encoding), candidates)) {}

bool DelimitedReader::next(Fields& fields) {
  for (std::string_view text; lines_.next(text);) {
    line_ = lines_.number();
    if (line_ == 1 && is_delimiter_line(text)) continue;
    fields.clear();
    if (delimiter_ == ' ') text = trim(text);
    text.find('"') == std::string_view::npos || text.starts_with('#') ? split(text, fields)
                                                                      : split_quoted(text, fields);
    if (!std::ranges::all_of(fields, &std::string_view::empty)) return true;
  }
  return false;
}

void DelimitedReader::split(std::string_view text, Fields& fields) const {
  std::size_t start = 0;
  for (std::size_t i = 0; i <= text.size(); ++i) {
    if (i < text.size() && text[i] != delimiter_) continue;
    if (i > start || delimiter_ != ' ') fields.push_back(trimmed(text.substr(start, i - start)));
    start = i + 1;
  }
}

void DelimitedReader::split_quoted(std::string_view text, Fields& fields) {
  unquoted_.clear();
  std::vector<std::size_t> ends;
  while (true) {
    while (!text.empty() && is_blank(text[0]) && (text[0] != delimiter_ || delimiter_ == ' '))
      text.remove_prefix(1);
    if (text.starts_with("=\"")) text.remove_prefix(1);  // how a spreadsheet is told to keep text as it is
    bool quoted = text.starts_with('"');
    if (quoted) text.remove_prefix(1);
    while (quoted) {
      const std::size_t quote = text.find('"');
      unquoted_ += text.substr(0, quote);
      if (quote == std::string_view::npos) {
        unquoted_ += '\n';
        if (std::ssize(unquoted_) > max_line_bytes || !lines_.next(text))
          refuse("{}: a quote on line {} is never closed. Close or remove it.", name(), with_commas(line_));
        continue;
      }
      text.remove_prefix(quote + 1);
      quoted = text.starts_with('"');
      if (!quoted) break;
      unquoted_ += '"';
      text.remove_prefix(1);
    }
    const std::size_t end = text.find(delimiter_);
    unquoted_ += text.substr(0, end);
    ends.push_back(unquoted_.size());
    if (end == std::string_view::npos) break;
    text.remove_prefix(end + 1);
  }
  for (std::size_t start = 0; const std::size_t end : ends) {
    fields.push_back(trimmed(std::string_view(unquoted_).substr(start, end - start)));
    start = end;
  }
}

TextTableReader::TextTableReader(const std::filesystem::path& path, const std::string& encoding)
    : rows_(path, table_delimiters, encoding) {
  DelimitedReader start(path, table_delimiters, encoding);
  std::map<std::size_t, Index> rows_of_width;
  Fields fields;
  for (std::size_t n_fields = 0; sample_.size() < sampled_rows &&
                                 (sample_.size() < 4 || n_fields < sampled_fields) && start.next(fields);) {
    if (!sample_.empty() && is_comment(sample_.back()) && fields[0].starts_with('#')) sample_.pop_back();
    sample_.push_back({start.line(), {fields.begin(), fields.end()}});
    if (!fields[0].starts_with('#')) ++rows_of_width[fields.size()];
    n_fields += fields.size();
  }
  if (rows_of_width.empty()) refuse("{} is empty. Copy or write it again.", start.name());

  // The margins first, since they would make a header look like a title.
  const auto is_unused = [this](std::size_t column) {
    return std::ranges::all_of(sample_, [&](const TextRow& row) {
      return is_comment(row) || column >= row.fields.size() || row.fields[column].empty();
    });
  };
  while (is_unused(margin_)) ++margin_;
  if (margin_ > 0) std::erase_if(sample_, is_comment);
  std::size_t width = std::max(commonest(rows_of_width).first, margin_ + 1);
  while (is_unused(width - 1)) --width;
  for (TextRow& row : sample_) {
    while (row.fields.size() > width && row.fields.back().empty()) row.fields.pop_back();
    row.fields.erase(row.fields.begin(), row.fields.begin() + margin_);
  }
  width -= margin_;

  const auto header = sample_.begin() + find_header(sample_, width);
  header_line_ = header->line;
  header_ = std::move(header->fields);
  if (header_.size() + 1 == width) header_.insert(header_.begin(), "");
  if (header_[0].starts_with('#')) header_[0] = trim(header_[0].substr(1));
  sample_.erase(sample_.begin(), header + 1);
  std::erase_if(sample_, [](const TextRow& row) { return is_comment(row) && count_filled(row) == 1; });
  for (TextRow& row : sample_) row.fields.resize(header_.size());
}

bool TextTableReader::next(Fields& fields) {
  while (rows_.next(fields)) {
    if (rows_.line() <= header_line_) continue;
    std::size_t n_fields = fields.size();
    while (fields[n_fields - 1].empty()) --n_fields;
    if (fields[0].starts_with('#') && (n_fields < header_.size() || margin_ > 0)) continue;
    if (n_fields > margin_ + header_.size() || n_fields <= margin_ || (margin_ > 0 && !fields[0].empty())) {
      refuse(
          "{}: line {} has {}, and the header on line {} has {}. Put quotes around text that holds {}, or "
          "mend the line.",
          rows_.name(), with_commas(rows_.line()), counted(n_fields, "field"), header_line_,
          with_commas(std::ssize(header_)), in_quotes(std::string(1, rows_.delimiter())));
    }
    fields.erase(fields.begin(), fields.begin() + margin_);
    fields.resize(header_.size());
    // Tables that were joined repeat their header.
    if (!std::ranges::equal(fields, header_)) return true;
  }
  return false;
}

std::optional<double> parse_decimal(std::string_view text) {
  const std::size_t comma = text.find(',');
  if (comma == std::string_view::npos) return parse_number(text);
  return parse_number(std::string(text).replace(comma, 1, "."));
}

bool may_mark_thousands(std::string_view text, char mark) {
  if (text.starts_with('-')) text.remove_prefix(1);
  const std::size_t at = text.find(mark);
  return at >= 1 && at <= 3 && text.size() == at + 4 && text[0] != '0';
}

std::vector<TextLine> read_text_lines(const std::filesystem::path& path) {
  return read_text_lines(path, "");
}

std::vector<TextLine> read_text_lines(const std::filesystem::path& path, const std::string& encoding) {
  LineReader reader(path, encoding);
  std::vector<TextLine> lines;
  for (std::string_view line; reader.next(line);) {
    if (!trim(line).empty()) lines.push_back({reader.number(), std::string(trim(line))});
  }
  return lines;
}

std::vector<TextRow> read_text_rows(const std::filesystem::path& path) {
  Reporter silent;
  return read_text_rows(path, "", silent);
}

std::vector<TextRow> read_text_rows(const std::filesystem::path& path, const std::string& encoding,
                                    Reporter& reporter) {
  DelimitedReader reader(path, "\t;,", encoding);
  std::vector<TextRow> rows;
  for (Fields fields; reader.next(fields);) {
    if (fields[0].starts_with('#')) continue;
    while (fields.back().empty()) fields.pop_back();
    rows.push_back({reader.line(), {fields.begin(), fields.end()}});
  }
  if (!reader.doubt().empty()) reporter.warn(reader.doubt());
  return rows;
}

}  // namespace syncyte
