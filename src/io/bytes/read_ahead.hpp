#pragma once

#include <vector>

#include "core/range.hpp"

namespace syncyte {

// Which rows of an array to fetch before they are read, from those that have been. It knows readers that go
// straight on, and those that take even strides, as ranks do that take slabs in turn.
class ReadAhead {
 public:
  // It keeps at most `most_rows` ahead.
  ReadAhead(Index n_rows, Index most_rows) : n_rows_(n_rows), most_rows_(most_rows) {}

  // These will be read from end to end, and those after them by somebody else.
  void expect(Range rows) { expected_ = rows; }
  // For a read of `rows`: the ranges to start on, of those and of later ones, without what it gave before.
  std::vector<Range> at(Range rows);

 private:
  Index n_rows_;
  Index most_rows_;
  Range expected_;
  Range last_;
  Index stride_ = 0;
  Index lead_ = 0;  // rows. It grows while the reads keep to their pattern
  Index given_until_ = 0;
};

}  // namespace syncyte
