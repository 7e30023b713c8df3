#pragma once

#include <functional>
#include <set>

#include "core/reporter.hpp"
#include "io/tables/table.hpp"
#include "parallel/communicator.hpp"

// Values of columns, and what becomes of a column that several tables have.
namespace syncyte {

using ColumnValues = std::vector<std::optional<Category>>;

// Columns are read this many rows at a time.
inline constexpr Index piece_rows = 1 << 12;

// Nothing for text that is not a number.
std::optional<double> as_number(const Category& value);
std::vector<std::string> to_texts(std::span<const Category> values);
// As a value of a type that is at least as wide as its own.
Category converted(Category value, ValueType type);

void append_text(Bytes& out, std::string_view text);
std::string take_text(ByteReader& in);
void append_texts(Bytes& out, std::span<const std::string> texts);
std::vector<std::string> take_texts(ByteReader& in);
void append_category(Bytes& out, const Category& value);
Category take_category(ByteReader& in);
void append_type(Bytes& out, const ColumnType& type);
ColumnType take_type(ByteReader& in);

// With runs of digits compared as numbers, which is how anndata sorts categories: "b2" before "b10".
bool naturally_before(const Category& a, const Category& b);

// Collective. The sorted distinct values that `read` gives over `rows`; nothing if they pass max_categories.
std::optional<std::vector<Category>> gather_distinct(const Communicator& ranks, Range rows,
                                                     const std::function<ColumnValues(Range)>& read);

// Warns if two labels of a column differ only in spaces or in characters that do not show.
void warn_of_lookalikes(std::span<const Category> labels, const std::string& column, Reporter& reporter);

// Finds a type that holds the values of several columns.
class ColumnMerger {
 public:
  void add(const ColumnType& type);
  void allow_missing() { allows_missing_ = true; }
  Index n_added() const { return n_added_; }

  // Whether some were categorical and some not. The values of the latter must then be given to `merged`.
  bool is_mixed() const { return !lists_.empty() && has_plain_; }
  ColumnType without_categories() const;
  // Categories are matched by label, and put in an order that agrees with every column's, if there is one.
  ColumnType merged(std::span<const Category> plain_values = {}) const;

 private:
  ColumnType type_;
  Index n_added_ = 0;
  bool allows_missing_ = false;
  bool has_values_ = false;
  bool has_plain_ = false;
  bool has_real_ = false;  // whose NaN needs a mask if the column becomes text
  Index n_listed_ = 0;
  std::set<std::vector<Category>> lists_;
};

}  // namespace syncyte
