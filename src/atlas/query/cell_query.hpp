#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "cells/registry.hpp"

// Conditions on the columns of obs, in the language of pandas' DataFrame.query. docs/reference/selection.md
// describes it.
namespace syncyte {

inline constexpr Index max_query_depth = 200;
inline constexpr Index max_query_bytes = 1 << 20;

// What a query needs to know of a column.
struct QueryColumn {
  enum class Holds : std::uint8_t { flags, numbers, text };

  Holds holds = Holds::numbers;
  std::vector<Category> categories;  // none unless it is categorical
  bool is_ordered = false;
  bool is_single_precision = false;
  // pandas' NA, which makes a comparison unknown. Any other missing value is NaN, which equals nothing.
  bool missing_is_unknown = false;
};

struct QueryNode;

class CellQuery {
 public:
  using Values = std::vector<std::optional<Category>>;
  // Refuses a name that is no column.
  using FindColumn = std::function<QueryColumn(const std::string& name)>;

  // Refuses, naming `option`, what does not parse, and comparisons that cannot hold, as of text with a
  // number.
  CellQuery(std::string_view text, std::string_view option, const FindColumn& find_column);

  const std::vector<std::string>& columns() const { return names_; }
  // About values that are asked for and are not among a column's categories.
  const std::vector<std::string>& doubts() const { return doubts_; }

  // `values` has the same cells of each of columns(). Sets 1 for those that meet the condition, else 0.
  void evaluate(std::span<const Values> values, std::span<std::uint8_t> out) const;

 private:
  class Checker;

  std::shared_ptr<QueryNode> root_;
  std::vector<std::string> names_;
  std::vector<QueryColumn> columns_;
  std::vector<std::string> doubts_;
};

// A column's name as a query must write it.
std::string query_name(const std::string& column);

}  // namespace syncyte
