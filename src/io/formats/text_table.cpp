// A delimited text file as a Table. Its text is kept in the scratch file, and becomes values as it is read.
#include <charconv>
#include <cmath>
#include <numeric>
#include <set>

#include "core/text.hpp"
#include "io/formats/delimited_reader.hpp"
#include "io/formats/formats.hpp"
#include "io/formats/known_names.hpp"

namespace syncyte {
namespace {

constexpr Index max_table_columns = 10'000;
// Text with more distinct values than this is not made categorical.
constexpr std::size_t max_guessed_categories = 100'000;

std::optional<bool> parse_flag(std::string_view text) {
  if (text == "True" || text == "TRUE" || text == "true") return true;
  if (text == "False" || text == "FALSE" || text == "false") return false;
  return std::nullopt;
}

std::optional<Index> parse_whole(std::string_view text) {
  Index value = 0;
  const auto [end, error] =
      std::from_chars(std::to_address(text.begin()), std::to_address(text.end()), value);
  return error == std::errc{} && end == std::to_address(text.end()) ? std::optional(value) : std::nullopt;
}

// How a column's numbers use the comma, or the point.
struct MarkUse {
  bool seen = false;
  bool marks_decimals = false;  // surely, in some number

  void add(std::string_view text, char mark) {
    if (text.find(mark) == std::string_view::npos) return;
    seen = true;
    marks_decimals = marks_decimals || !may_mark_thousands(text, mark);
  }
};

// Finds the narrowest type of a column's texts.
class TypeGuess {
 public:
  void add(std::string_view text) {
    if (means_missing(text)) {
      has_missing_ = true;
      return;
    }
    ++n_values_;
    if (distinct_.size() <= max_guessed_categories && !distinct_.contains(text)) distinct_.emplace(text);
    all_flags_ = all_flags_ && parse_flag(text);
    all_whole_ = all_whole_ && parse_whole(text);
    // Leading zeros mark a label, as do digits too many for a number to keep.
    const bool is_digits = text.find_first_not_of("0123456789") == std::string_view::npos;
    all_numbers_ = all_numbers_ && parse_decimal(text) &&
                   !(is_digits && text.size() > 1 && (text[0] == '0' || !parse_whole(text)));
    if (!all_numbers_) return;
    commas_.add(text, ',');
    points_.add(text, '.');
  }

  ColumnType type(char delimiter, bool for_labels) const {
    if (n_values_ > 0 && all_flags_) return {.values = ValueType::boolean, .nullable = has_missing_};
    if (n_values_ > 0 && all_whole_ && all_numbers_)
      return {.values = ValueType::int64, .nullable = has_missing_};
    // Spreadsheets that delimit with semicolons mark thousands with points.
    const bool marks_are_clear = (commas_.marks_decimals ? delimiter != ',' : !commas_.seen) &&
                                 (delimiter != ';' || points_.marks_decimals || !points_.seen);
    if (all_numbers_ && marks_are_clear && !is_lost_as_numbers(for_labels))
      return {.values = ValueType::float64};
    if (distinct_.size() > max_guessed_categories || std::ssize(distinct_) == n_values_)
      return {.nullable = has_missing_, .missing_is_nan = has_missing_, .is_made_nullable = has_missing_};
    return {.categorical = true, .categories = {distinct_.begin(), distinct_.end()}};
  }

 private:
  // Labels must come back as they were written. Any other column whose values repeat must keep them apart, as
  // the subclusters 1.1 and 1.10, though 2 and 2.0 are one value there.
  bool is_lost_as_numbers(bool for_labels) const {
    if (distinct_.size() > max_guessed_categories) return false;
    if (!for_labels && n_values_ < 2 * std::ssize(distinct_)) return false;
    std::map<double, std::string> spellings;
    for (std::string text : distinct_) {
      const double number = parse_decimal(text).value_or(0);
      if (std::isnan(number)) continue;
      std::ranges::replace(text, ',', '.');
      if (text.ends_with(".0")) text.resize(text.size() - 2);
      const auto [first, is_new] = spellings.emplace(number, text);
      if (for_labels ? !is_new || text != to_text(number) : first->second != text) return true;
    }
    return false;
  }

  Index n_values_ = 0;
  bool has_missing_ = false;
  bool all_flags_ = true;
  bool all_whole_ = true;
  bool all_numbers_ = true;
  MarkUse commas_;
  MarkUse points_;
  std::set<std::string, std::less<>> distinct_;
};

std::optional<Category> value_of(std::string text, ValueType type) {
  if (means_missing(text)) return std::nullopt;
  if (type == ValueType::boolean) return parse_flag(text);
  if (type == ValueType::int64) return parse_whole(text);
  if (type == ValueType::float64) return parse_decimal(text);
  return text;
}

Column typed_spool(const std::shared_ptr<const SpooledTexts>& texts, char delimiter, bool for_labels) {
  TypeGuess guess;
  constexpr Index piece_rows = 1 << 14;
  const Range all{0, texts->size()};
  for (Index i = 0; i < all.pieces(piece_rows); ++i) {
    for (const std::string& text : texts->read(all.piece(i, piece_rows))) guess.add(text);
  }
  const ColumnType type = guess.type(delimiter, for_labels);
  return column_from(type, [texts, values = type.values](Range rows) {
    Values out;
    for (std::string& text : texts->read(rows)) out.push_back(value_of(std::move(text), values));
    return out;
  });
}

}  // namespace

Column typed_column(const std::vector<std::string>& texts, char delimiter, bool for_labels) {
  TypeGuess guess;
  for (const std::string& text : texts) guess.add(text);
  const ColumnType type = guess.type(delimiter, for_labels);
  Values values;
  for (const std::string& text : texts) values.push_back(value_of(text, type.values));
  return column_of_values(type, std::move(values));
}

Column spooled_column(std::shared_ptr<const SpooledTexts> texts) {
  return column_from({}, [texts = std::move(texts)](Range rows) {
    Values out(rows.size());
    std::ranges::move(texts->read(rows), out.begin());
    return out;
  });
}

Table names_table(const std::string& file, std::string name, Index rows, Column index) {
  return Table({file, std::move(name), rows, "_index", {}, std::move(index), nullptr});
}

Table spooled_table(const TextTableReader& reader, std::string name, std::span<const std::size_t> columns,
                    std::vector<SpooledTexts> texts) {
  const std::string& file = reader.rows().name();
  std::vector<std::string> header;
  for (const std::size_t column : columns) header.push_back(reader.header()[column]);
  std::vector<std::string> names;
  std::map<std::string, std::shared_ptr<const SpooledTexts>> by_name;
  for (std::size_t i = 1; i < texts.size(); ++i) {
    texts[i].finish();
    names.push_back(header[i].empty() ? fmt::format("Unnamed: {}", columns[i]) : header[i]);
    if (!by_name.emplace(names.back(), std::make_shared<const SpooledTexts>(std::move(texts[i]))).second)
      refuse("{} has two columns headed {}. Rename or remove one.", file, in_quotes(header[i]));
  }
  texts[0].finish();
  const Index rows = texts[0].size();
  // A column's type takes a pass over it, so it is found when the column is first asked for.
  const auto opener = [&](bool for_labels) {
    return [by_name, for_labels, delimiter = reader.rows().delimiter(),
            opened = std::make_shared<std::map<std::string, Column>>()](const std::string& column) {
      if (!opened->contains(column))
        opened->emplace(column, typed_spool(by_name.at(column), delimiter, for_labels));
      return opened->at(column);
    };
  };
  return Table({file, std::move(name), rows,
                header[0].empty() || by_name.contains(header[0]) ? "_index" : header[0], names,
                spooled_column(std::make_shared<const SpooledTexts>(std::move(texts[0]))), opener(false),
                opener(true)});
}

Table open_text_table(TextTableReader& reader, std::string name, Scratch& scratch) {
  const Index width = std::ssize(reader.header());
  if (width > max_table_columns) {
    refuse("{} has {}, and the limit for annotations is {}. Give a table with a row for each cell.",
           reader.rows().name(), counted(width, "column"), with_commas(max_table_columns));
  }
  std::vector<SpooledTexts> texts(width, SpooledTexts(scratch.file()));
  for (Fields fields; reader.next(fields);) {
    for (Index i = 0; i < width; ++i) texts[i].add(fields[i]);
  }
  std::vector<std::size_t> columns(width);
  std::iota(columns.begin(), columns.end(), 0);
  return spooled_table(reader, std::move(name), columns, std::move(texts));
}

}  // namespace syncyte
