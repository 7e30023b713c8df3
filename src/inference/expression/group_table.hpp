#pragma once

#include "dataset/dataset.hpp"

namespace syncyte {

// The groups that --groupby makes, as the rows of an output. Only those that have cells get one.
class GroupTable {
 public:
  // Collective. Refuses a key that no cell has a value for, and says how many lack one.
  GroupTable(const Obs& obs, const std::string& key, const Communicator& ranks, Reporter& reporter);

  Index rows() const { return std::ssize(labels_); }
  Index n_cells(Index row) const { return n_cells_[row]; }
  // -1 for a cell that is in no group.
  void read_rows(Range cells, std::span<std::int32_t> rows) const;

  // For one rank. The table has each column of the key, the others that are constant within every group,
  // and n_cells.
  void write_obs(const Hdf5Node& root) const;

 private:
  struct KeyColumn {
    std::string name;
    ColumnType type;
    std::vector<std::int32_t> codes;  // by row
  };
  KeyColumn describe(const Obs& obs, const std::string& column, const Communicator& ranks) const;

  // By column, its value in each row.
  std::map<std::string, ColumnValues> constant_columns() const;

  const Obs& obs_;
  Grouping groups_;
  std::vector<std::int32_t> row_of_group_;
  std::vector<Category> labels_;
  std::vector<Index> n_cells_;
  std::vector<KeyColumn> columns_;
};

}  // namespace syncyte
