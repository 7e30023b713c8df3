#pragma once

#include <map>

#include "io/write/column_writer.hpp"

namespace syncyte {

// The names that columns had, and those that they have in the file.
using Renamings = std::map<std::string, std::string>;

// A new table of an h5ad file, whose columns have names that users gave. anndata takes a name as a path in
// HDF5, so all are settled first: one that cannot be stored, or would lie inside another column, is changed.
class TableWriter {
 public:
  // An index that has the name of a column is that column.
  TableWriter(const Hdf5Node& parent, const std::string& name, std::string index_name,
              std::span<const std::string> columns, Index rows);

  const Hdf5Node& node() const { return table_; }
  const Renamings& renamings() const { return renamings_; }

  // Each is to be called once, for the index and for every column.
  ColumnWriter index(const ColumnType& type) const;
  ColumnWriter column(const std::string& name, const ColumnType& type) const;
  // The same with all its values, of which some may be missing whatever the type.
  void write_column(const std::string& name, ColumnType type,
                    std::span<const std::optional<Category>> values) const;

 private:
  const std::string& stored_name(const std::string& column) const;

  Hdf5Node table_;
  std::string index_name_;
  Index rows_;
  Renamings renamings_;
};

// Frees a name for one more column, by renaming any that has it or lies inside it.
Renamings make_room_for(const Hdf5Node& table, const std::string& name);

}  // namespace syncyte
