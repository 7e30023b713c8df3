#include "io/formats/count_rows.hpp"

#include <set>

#include "core/text.hpp"
#include "io/formats/known_names.hpp"

namespace syncyte {

CountRows::CountRows(const std::filesystem::path& path, const std::string& encoding)
    : reader_(path, encoding) {
  const std::size_t n_leading = count_leading_labels();
  for (std::size_t column = 0; column < reader_.header().size(); ++column) {
    const bool is_label =
        column < n_leading || (n_leading > 0 && role_of_line(heading(column)) != LineRole::counts);
    if (is_label) {
      labels_.push_back(column);
    } else if (role_of_line(heading(column)) == LineRole::counts) {
      numbers_.push_back(column);
    } else {
      left_out_.push_back(heading(column));
    }
  }
  if (reader_.sample().empty() || numbers_.empty()) {
    refuse(
        "{} is not a format that syncyte reads: it is text, and not a table of counts below a row of "
        "names. Give h5ad, zarr, 10x, loom or such a table.",
        name());
  }
  require_header();
}

bool CountRows::is_text(std::size_t column) const {
  const auto has_text = [&](const TextRow& row) { return !parse_decimal(row.fields[column]); };
  return 2 * std::ranges::count_if(reader_.sample(), has_text) > std::ssize(reader_.sample());
}

// They are the first columns of text, such as an identifier and a symbol, with any numbers among them.
std::size_t CountRows::count_leading_labels() const {
  const std::vector<TextRow>& sample = reader_.sample();
  const std::size_t width = reader_.header().size();
  std::size_t n = 0;
  for (std::size_t column = 0; column < width; ++column) {
    const auto has_word = [&](const TextRow& row) { return !means_missing(row.fields[column]); };
    if (is_text(column) && (column == n || std::ranges::any_of(sample, has_word))) {
      n = column + 1;
    } else if (column >= n + 4 || 2 * column >= width || gene_likeness(heading(column)) != 0) {
      break;
    }
  }
  // Row names may be numbers too, but then they are distinct.
  std::set<std::string_view> distinct;
  for (const TextRow& row : sample) distinct.insert(row.fields[0]);
  return n == 0 && (heading(0).empty() || distinct.size() == sample.size()) ? 1 : n;
}

void CountRows::require_header() const {
  std::set<std::string_view> distinct;
  bool are_all_numbers = true;
  for (const std::size_t column : numbers_) {
    distinct.insert(heading(column));
    are_all_numbers = are_all_numbers && parse_decimal(heading(column));
  }
  const bool is_first_a_row = gene_likeness(heading(0)) != 0 || role_of_line(heading(0)) == LineRole::tally;
  if (are_all_numbers && (distinct.size() < numbers_.size() || is_first_a_row))
    refuse("{} starts with numbers. Add a first row that names its columns.", name());
  for (const std::size_t column : numbers_) require_name(heading(column), reader_.header_line());
}

void CountRows::require_name(std::string_view label, Index line) const {
  if (label.empty())
    refuse("{}: a name is missing on line {}. Name that row or column, or remove it.", name(),
           with_commas(line));
}

bool CountRows::next_row() {
  while (reader_.next(fields_)) {
    if (labels_.empty()) return true;
    require_name(fields_[0], reader_.rows().line());
    if (role_of_line(fields_[0]) == LineRole::counts) return true;
    if (left_out_.size() < 80 && std::ranges::count(left_out_, fields_[0]) == 0)
      left_out_.emplace_back(fields_[0]);
  }
  // Where 1.234 is the only form with a point, the points may well mark thousands.
  if (has_decimal_point_ || doubtful_point_.empty()) return false;
  refuse(
      "{}: {}, whose point may mark decimals or thousands. Save the table with no marks for thousands, or as "
      "h5ad.",
      name(), doubtful_point_);
}

double CountRows::number(std::size_t column) {
  const std::string_view text = fields_[column];
  if (!has_decimal_point_ && text.find('.') != std::string_view::npos) {
    has_decimal_point_ = !may_mark_thousands(text, '.');
    if (doubtful_point_.empty())
      doubtful_point_ = fmt::format("line {} has {}", with_commas(reader_.rows().line()), in_quotes(text));
  }
  const auto value = parse_decimal(text);
  if (value && !may_mark_thousands(text, ',')) return *value;
  refuse("{}: line {} has {} under {}, {}.", name(), with_commas(reader_.rows().line()),
         text.empty() ? "nothing" : in_quotes(text.substr(0, 80)), in_quotes(reader_.header()[column]),
         value ? "whose comma may mark decimals or thousands. Save the table with decimal points and no "
                 "marks for thousands"
               : "where a number should be. Fill in the count, or remove that row or column");
}

Remarks CountRows::remarks() const {
  Remarks remarks;
  remarks.take_doubt(reader_.rows().doubt());
  std::vector<std::string> described;
  for (const std::size_t column : labels_) {
    if (column > 0 && !is_text(column)) described.push_back(heading(column));
  }
  if (!described.empty())
    remarks.notes.push_back(fmt::format("{}: these columns describe its rows, and are not counts: {}.",
                                        name(), list_names(described)));
  if (!left_out_.empty())
    remarks.notes.push_back(fmt::format("{}: these are tallies or descriptions, and are left out: {}.",
                                        name(), list_names(left_out_)));
  return remarks;
}

}  // namespace syncyte
