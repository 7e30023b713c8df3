#pragma once

#include "syncyte/core/registry.hpp"
#include "syncyte/io/hdf5.hpp"

// AnnData's data frames, obs and var.
namespace syncyte {

// A plain, nullable or categorical column.
class Column {
 public:
  // Refuses one that has not `rows` values, or is of an unknown kind.
  Column(const Hdf5Node& node, Index rows);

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

  Index rows() const { return rows_; }
  const std::vector<std::string>& columns() const { return columns_; }
  bool has(const std::string& column) const;
  // `option` is the one that asked for it, for the message if there is no such column.
  Column column(const std::string& name, std::string_view option) const;
  std::vector<std::string> read_index() const;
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
