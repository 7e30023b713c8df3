#pragma once

#include "atlas/columns/obs.hpp"
#include "atlas/columns/shared_column.hpp"

namespace syncyte {

// A table of --obs, or the sample sheet, matched to the inputs' rows. An entry is a row of the table.
class Annotations {
 public:
  // Both are collective over the world. Every cell of `obs` must still be selected.
  Annotations(const std::string& given, const DataOptions& options, const Obs& obs,
              const DataContext& context);
  Annotations(const SampleSheet& sheet, const DataOptions& options, const Obs& obs,
              const DataContext& context);

  // Of the file that was read. The sample sheet has none.
  const std::string& address() const { return address_; }
  bool is_sheet() const { return address_.empty(); }
  const std::vector<std::string>& names() const { return names_; }
  // Null if it has no such column.
  const SharedColumn* find(const std::string& name) const;
  // -1 if it does not list that row of the inputs.
  Index entry_of(Index row) const { return is_sheet() ? inputs_.input_of_row(row) : entries_[row]; }
  // Of those that will be used. Its values then take the place of all earlier ones.
  bool lists_every_cell() const { return lists_every_cell_; }

 private:
  void add(const std::string& name, const Column& column, Index rows, bool is_of_groups,
           const Cluster& cluster);

  const Inputs& inputs_;
  std::string address_;
  std::vector<std::string> names_;
  std::vector<SharedColumn> columns_;
  SharedArray<Index> entries_;
  bool lists_every_cell_ = false;
};

// The table of cells in a run's folder. Any other address stands for itself.
std::string table_at(const std::string& address);

}  // namespace syncyte
