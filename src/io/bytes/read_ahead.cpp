#include "io/bytes/read_ahead.hpp"

#include <cstdlib>
#include <utility>

namespace syncyte {

std::vector<Range> ReadAhead::at(Range rows) {
  if (rows.empty() || (rows.begin >= last_.begin && rows.end <= last_.end)) return {};
  const Index stride = rows.begin - last_.begin;
  const bool goes_on = stride >= 0 && rows.begin <= last_.end && !last_.empty();
  const bool strides = !goes_on && stride > 0 && 4 * std::abs(stride - stride_) < stride;
  const bool is_expected = expected_.contains(rows.begin);
  last_ = rows;
  stride_ = stride;
  lead_ = goes_on || strides ? std::min(most_rows_, 2 * lead_ + rows.size()) : 0;
  if (stride < 0 || (lead_ == 0 && !is_expected)) given_until_ = 0;

  std::vector<Range> wanted;
  const auto give = [&](Range next) {
    next = {std::max(next.begin, given_until_), std::min(next.end, n_rows_)};
    if (next.begin >= next.end) return;
    wanted.push_back(next);
    given_until_ = next.end;
  };
  // Strides are only roughly even, so these very rows may have been missed.
  if (strides && !is_expected && rows.begin < given_until_) wanted.push_back(rows);
  give(rows);
  if (is_expected) {
    give({rows.end, std::min(expected_.end, rows.end + most_rows_)});
  } else if (goes_on) {
    give({rows.end, rows.end + lead_});
  }
  constexpr Index most_strides = 32;
  for (Index i = 1; strides && !is_expected && i <= std::min(most_strides, lead_ / rows.size()); ++i) {
    const Range next{rows.begin + i * stride, rows.end + i * stride};
    if (next.begin >= given_until_) give(next);
  }
  return wanted;
}

}  // namespace syncyte
