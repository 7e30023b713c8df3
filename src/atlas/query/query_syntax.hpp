#pragma once

#include <map>

#include "atlas/query/query_tokens.hpp"

namespace syncyte {

// Numbers of any type order by value, and before all text.
struct ByValue {
  bool operator()(const Category& a, const Category& b) const;
};

struct QueryNode {
  enum class Does : std::uint8_t {
    // No operands.
    constant,
    none,
    column,
    // Any number of operands.
    any,
    all,
    // One.
    invert,
    is_missing,
    is_in,
    contains,
    starts_with,
    ends_with,
    // Two.
    equal,
    unequal,
    less,
    at_most,
    add,
    subtract,
    multiply,
    divide,
    floor_divide,
    remainder,
    power,
  };

  Does does = Does::none;
  Index place = 0;  // in the query
  Index depth = 1;
  Index size = 1;  // in nodes
  std::vector<QueryNode> operands;
  std::string name;              // of a column
  std::vector<Category> values;  // a constant, or what is looked for
  bool wants_missing = false;    // None is among what is looked for
  bool ignores_case = false;

  // Set when the query is checked against the columns.
  Index column = -1;
  std::map<Category, Index, ByValue> order;  // of the categories, if a comparison goes by them
};

QueryNode parse_query(const QueryText& query);

}  // namespace syncyte
