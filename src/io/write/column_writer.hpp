#pragma once

#include "io/tables/table.hpp"

namespace syncyte {

// A table of an h5ad file with no index or columns yet.
Hdf5Node add_bare_table(const Hdf5Node& parent, const std::string& name);

// A new column of such a table, or of one from add_table, filled in slabs so that anndata reads back `type`.
class ColumnWriter {
 public:
  ColumnWriter(const Hdf5Node& table, const std::string& name, const ColumnType& type, Index rows);
  // The index of a bare table. `name` is as Table::index_name gives it.
  static ColumnWriter index(const Hdf5Node& table, const std::string& name, const ColumnType& type,
                            Index rows);

  // Not for a categorical column. Values are converted to its type: numbers to wider ones or to text. A
  // missing value needs a nullable type, or a real one, where it is NaN.
  void write(Index first_row, std::span<const std::optional<Category>> values) const;
  // For a categorical column. A missing value is -1.
  void write_codes(Index first_row, std::span<const std::int32_t> codes) const;

 private:
  friend class TableWriter;
  struct Unlisted {};
  ColumnWriter(const Hdf5Node& table, const std::string& name, const ColumnType& type, Index rows,
               Unlisted /*tag*/);

  ValueType type_;
  Hdf5Node values_;  // or codes
  std::optional<Hdf5Node> mask_;
};

// anndata reads nullable text only from 0.11 on, and R's readers not at all. So it is written only where an
// input had it.
bool needs_portable_type(const ColumnType& type);
// What to write such a column as: sorted categories, or plain text if no value is missing. Nothing if it
// has too many values for categories. Any other type stays. `scan` gives `take` all the values, in pieces.
using ScanValues =
    std::function<void(const std::function<void(std::span<const std::optional<Category>>)>& take)>;
std::optional<ColumnType> portable_type(const ColumnType& type, const ScanValues& scan);

}  // namespace syncyte
