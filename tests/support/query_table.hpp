#pragma once

#include <array>

#include "atlas/query/cell_query.hpp"
#include "core/error.hpp"

namespace syncyte::test {

inline constexpr Index query_table_rows = 8;

// Over a table with the columns x (the row's number), name or orig.ident, the ordered stage, and the nullable
// maybe.
inline std::vector<std::uint8_t> run_query(std::string_view text) {
  using Holds = QueryColumn::Holds;
  const std::vector<Category> stages{std::string("early"), std::string("late")};
  const CellQuery query(text, "--cells", [&](const std::string& name) -> QueryColumn {
    if (name == "x") return {};
    if (name == "name" || name == "orig.ident") return {.holds = Holds::text};
    if (name == "stage") return {.holds = Holds::text, .categories = stages, .is_ordered = true};
    if (name == "maybe") return {.holds = Holds::flags, .missing_is_unknown = true};
    refuse("There is no such column.");
  });
  std::vector<CellQuery::Values> values;
  for (const std::string& name : query.columns()) {
    CellQuery::Values& column = values.emplace_back(query_table_rows);
    for (Index row = 0; row < query_table_rows; ++row) {
      if (name == "x") {
        column[row] = row;
      } else if (row % 3 < 2) {
        const Category letter = std::string(row % 3 == 0 ? "a" : "b");
        column[row] = name == "maybe" ? Category(row % 3 == 0) : name == "stage" ? stages[row % 3] : letter;
      }
    }
  }
  std::vector<std::uint8_t> cells(query_table_rows);
  query.evaluate(values, cells);
  return cells;
}

}  // namespace syncyte::test
