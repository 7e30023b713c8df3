#pragma once

#include <functional>
#include <tuple>

#include "core/category.hpp"
#include "io/containers/value_type.hpp"

// AnnData's data frames, obs and var.
namespace syncyte {

// All that pandas knows of a column besides its values.
struct ColumnType {
  ValueType values = ValueType::text;  // of the categories, if it is categorical
  bool nullable = false;               // the values have a mask: pandas' Int64, boolean, string and the like
  bool missing_is_nan = false;         // nullable text of pandas' type str, rather than string
  bool categorical = false;
  bool ordered = false;
  std::vector<Category> categories;  // in their stored order, the unused included
  // Nullable text that no AnnData had as such: it is from a table of text, or some input lacks it.
  bool is_made_nullable = false;

  friend bool operator==(const ColumnType& a, const ColumnType& b) {
    return std::tie(a.values, a.nullable, a.missing_is_nan, a.categorical, a.ordered, a.categories) ==
           std::tie(b.values, b.nullable, b.missing_is_nan, b.categorical, b.ordered, b.categories);
  }
};

// A plain, nullable or categorical column. A uint64 past 2^63 is read as a negative number, and written back
// as it was.
class Column {
 public:
  // What a format's reader supplies. A categorical column needs only the codes, and any other only the
  // values.
  struct Source {
    ColumnType type;
    std::function<std::vector<std::optional<Category>>(Range)> read;
    std::function<void(Range, std::span<std::int32_t>)> read_codes;
  };
  explicit Column(Source source);
  // A column of an HDF5 file. Refuses one that has not `rows` values, or is of an unknown kind.
  Column(const Hdf5Node& node, Index rows);

  const ColumnType& type() const { return source_->type; }
  // Of the values; for a categorical column, of its categories.
  ValueKind kind() const { return kind_of(type().values); }
  bool is_categorical() const { return type().categorical; }
  const std::vector<Category>& categories() const { return type().categories; }

  // Categorical columns only. A missing value is -1.
  void read_codes(Range rows, std::span<std::int32_t> codes) const;
  // NaN counts as missing.
  std::vector<std::optional<Category>> read(Range rows) const;

 private:
  std::shared_ptr<const Source> source_;
};

class Table {
 public:
  // What a format's reader supplies.
  struct Source {
    std::string file_name;
    std::string name;
    Index rows;
    std::string index_name;
    std::vector<std::string> columns;
    Column index;
    std::function<Column(const std::string&)> open_column;
    std::function<Column(const std::string&)> open_labels;  // only a table of text has it
  };
  explicit Table(Source source);

  // For messages: the file's name, and "obs", "var" or the like.
  const std::string& file_name() const { return source_->file_name; }
  const std::string& name() const { return source_->name; }
  Index rows() const { return source_->rows; }
  const std::vector<std::string>& columns() const { return source_->columns; }
  bool has(const std::string& column) const;
  // `option` is the one that asked for it, for the message if there is no such column.
  Column column(const std::string& name, std::string_view option) const;
  // The same for use as labels. In a table of text, a label is then its text: 1.10 is not the number 1.1.
  Column labels(const std::string& name, std::string_view option) const;
  Column index() const { return source_->index; }
  // "_index" if it has no name.
  const std::string& index_name() const { return source_->index_name; }
  // The index as text: all of it, or some rows.
  std::vector<std::string> read_index() const;
  std::vector<std::string> read_index(Range rows) const;

 private:
  std::shared_ptr<const Source> source_;
};

// As Python prints it.
std::string to_text(const Category& value);

// The most categories in a column that a model uses.
inline constexpr Index max_categories = 1'000'000;
// The most in any column. anndata makes even barcodes categorical once some repeat.
inline constexpr Index max_stored_categories = 20'000'000;

}  // namespace syncyte
