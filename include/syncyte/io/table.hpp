#pragma once

#include "syncyte/core/registry.hpp"
#include "syncyte/io/hdf5.hpp"

// AnnData's data frames, obs and var.
namespace syncyte {

// As numpy names them.
enum class ValueType : std::uint8_t {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  float32,
  float64,
  text
};

ValueKind kind_of(ValueType type);
// The narrowest type that holds the values of both, as numpy promotes them. With text it is text.
ValueType common_type(ValueType a, ValueType b);

// All that pandas knows of a column besides its values.
struct ColumnType {
  ValueType values = ValueType::text;  // of the categories, if it is categorical
  bool nullable = false;               // the values have a mask: pandas' Int64, boolean, string and the like
  bool missing_is_nan = false;         // nullable text of pandas' type str, rather than string
  bool categorical = false;
  bool ordered = false;
  std::vector<Category> categories;  // in their stored order, the unused included

  friend bool operator==(const ColumnType&, const ColumnType&) = default;
};

// A plain, nullable or categorical column. A uint64 past 2^63 is read as a negative number, and written back
// as it was.
class Column {
 public:
  // Refuses one that has not `rows` values, or is of an unknown kind.
  Column(const Hdf5Node& node, Index rows);

  const ColumnType& type() const;
  // Of the values; for a categorical column, of its categories.
  ValueKind kind() const { return kind_; }
  bool is_categorical() const { return is_categorical_; }
  // In their stored order, the unused included.
  const std::vector<Category>& categories() const { return categories_; }

  // Categorical columns only. A missing value is -1.
  void read_codes(Range rows, std::span<std::int32_t> codes) const;
  // NaN counts as missing.
  std::vector<std::optional<Category>> read(Range rows) const;

 private:
  Hdf5Node values_;  // or codes
  std::optional<Hdf5Node> mask_;
  ValueKind kind_;
  bool is_categorical_ = false;
  std::vector<Category> categories_;
};

class Table {
 public:
  explicit Table(Hdf5Node group);

  // For messages: the file's name, and "obs", "var" or "raw/var".
  const std::string& file_name() const;
  const std::string& name() const;
  Index rows() const { return rows_; }
  const std::vector<std::string>& columns() const { return columns_; }
  bool has(const std::string& column) const;
  // `option` is the one that asked for it, for the message if there is no such column.
  Column column(const std::string& name, std::string_view option) const;
  Column index() const;
  // "_index" if it has no name.
  const std::string& index_name() const;
  // The index as text: all of it, or some rows.
  std::vector<std::string> read_index() const;
  std::vector<std::string> read_index(Range rows) const;
  const Hdf5Node& node() const { return group_; }

 private:
  Hdf5Node group_;
  std::vector<std::string> columns_;
  Index rows_;
};

// As Python prints it.
std::string to_text(const Category& value);

// The most categories in a column that a model uses.
inline constexpr Index max_categories = 1'000'000;

}  // namespace syncyte
