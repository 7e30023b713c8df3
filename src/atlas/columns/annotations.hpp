#pragma once

#include "atlas/columns/obs.hpp"
#include "atlas/columns/shared_column.hpp"

namespace syncyte {

// The table of --obs, matched to the inputs' rows. An entry is
// a row of the table.
class Annotations {
 public:
  // Collective over the world. Every cell of `obs` must still be selected.
  Annotations(const DataOptions& options, const Obs& obs, const DataContext& context);

  const std::vector<std::string>& names() const { return names_; }
  // Null if it has no such column.
  const SharedColumn* find(const std::string& name) const;
  // -1 if it does not list that row of the inputs.
  Index entry_of(Index row) const { return entries_[row]; }
  bool lists_every_cell() const { return n_matched_ == entries_.size(); }

 private:
  std::vector<std::string> names_;
  std::vector<SharedColumn> columns_;
  SharedArray<Index> entries_;
  Index n_matched_ = 0;
};

}  // namespace syncyte
