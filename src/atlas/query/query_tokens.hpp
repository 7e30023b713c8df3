#pragma once

#include "cells/registry.hpp"

namespace syncyte {

struct QueryToken {
  enum class Kind : std::uint8_t { word, quoted_name, literal, symbol, end };

  Kind kind = Kind::end;
  std::string text;  // of a word, name or symbol
  Category value;    // of a literal
  Index place = 0;   // in the query
};

// A query's text, for messages that point into it.
struct QueryText {
  std::string_view text;
  std::string_view option;

  [[noreturn]] void refuse_at(Index place, std::string_view fault) const;
};

// The last is of kind `end`. A word may have dots in it, as the names of columns from R do.
std::vector<QueryToken> split_query(const QueryText& query);

}  // namespace syncyte
