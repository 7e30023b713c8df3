#pragma once

#include "atlas/columns/obs.hpp"
#include "atlas/query/cell_query.hpp"

namespace syncyte {

// Columns that a query may name though obs lacks them.
struct OtherColumns {
  std::function<std::optional<QueryColumn>(const std::string& name)> find;
  std::function<ColumnValues(const std::string& name, Range cells)> read;
};

// A query, checked against the columns. Each call but `other_columns` is collective over the world.
class CellCondition {
 public:
  CellCondition(const Obs& obs, std::string query, std::string_view option, OtherColumns others,
                const DataContext& context);

  // Those of the other columns that it names.
  const std::set<std::string>& other_columns() const { return of_others_; }
  // Marks the cells that now meet it, and refuses if none does.
  CellMarks mark() const;

 private:
  QueryColumn find(const std::string& name, bool takes_numbers);
  ColumnValues read(const std::string& name, Range cells) const;

  const Obs& obs_;
  std::string text_;
  std::string_view option_;
  OtherColumns others_;
  const DataContext& context_;
  std::optional<CellQuery> query_;
  std::set<std::string> of_others_;
  std::set<std::string> as_numbers_;  // labels such as 1.10 are text, unless the query takes them for numbers
};

// Collective over the world. From a file with True or False for each of the inputs' cells, in their order,
// and perhaps the cell's name before it.
CellMarks read_cell_mask(const Obs& obs, const std::string& path, const std::string& encoding,
                         const DataContext& context);

}  // namespace syncyte
