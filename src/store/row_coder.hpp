#pragma once

#include <utility>

#include "store/count_reader.hpp"

namespace syncyte {

// One thread's way from rows to coded records.
class RowCoder {
 public:
  void add(Index cell, CountRow row, const CountCode& code);

  // Moves what was added to the end of `records`, and returns its totals.
  CountTotals flush(Bytes& records);

 private:
  Bytes coded_;
  Bytes records_;
  CountTotals totals_;
};

}  // namespace syncyte
