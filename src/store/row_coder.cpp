#include "store/row_coder.hpp"

#include "store/data_identity.hpp"
#include "store/records.hpp"

namespace syncyte {

void RowCoder::add(Index cell, CountRow row, const CountCode& code) {
  const Index n = std::ssize(row.counts);
  coded_.resize(std::max<std::size_t>(coded_.size(), CountCode::max_row_bytes(n)));
  const ByteView coded(coded_.data(), code.encode(row, coded_.data()));
  append_record(records_, {cell, coded});
  totals_.add_size(coded);
  totals_.digest += digest_of_row(cell, row);

  const float* const counts = row.counts.data();
  double sum = 0;
  int fractional = 0;
#pragma omp simd reduction(+ : sum, fractional)
  for (Index i = 0; i < n; ++i) {
    sum += counts[i];
    // Adding 2^23 rounds away any fraction; from there on every float is whole.
    fractional += static_cast<int>(counts[i] < 0x1p23F) &
                  static_cast<int>((counts[i] + 0x1p23F) - 0x1p23F != counts[i]);
  }
  totals_.total_counts += sum;
  totals_.fractional += fractional;
}

CountTotals RowCoder::flush(Bytes& records) {
  append(records, records_);
  records_.clear();
  return std::exchange(totals_, {});
}

}  // namespace syncyte
