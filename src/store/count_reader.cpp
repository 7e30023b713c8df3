#include "store/count_reader.hpp"

#include "core/progress_meter.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {

CountTotals& CountTotals::operator+=(const CountTotals& other) {
  nonzeros += other.nonzeros;
  fractional += other.fractional;
  coded_bytes += other.coded_bytes;
  max_cell_nonzeros = std::max(max_cell_nonzeros, other.max_cell_nonzeros);
  max_cell_bytes = std::max(max_cell_bytes, other.max_cell_bytes);
  total_counts += other.total_counts;
  digest += other.digest;
  return *this;
}

void CountTotals::add_size(ByteView coded) {
  const Index n = CountCode::nonzeros(coded);
  *this += {.nonzeros = n,
            .coded_bytes = std::ssize(coded),
            .max_cell_nonzeros = n,
            .max_cell_bytes = std::ssize(coded)};
}

CountTotals read_in_rounds(CountReader& reader, Index slab_nonzeros, const Communicator& ranks,
                           ThreadTeam& team, Reporter& reporter,
                           const std::function<void(ByteView records)>& take) {
  slab_nonzeros = ranks.combine(slab_nonzeros, Combine::min);
  const Index rounds = std::max<Index>(1, divide_up(reader.work(), slab_nonzeros * ranks.size()));
  const ProgressMeter meter("Reading", reader.n_cells(), reporter);
  CountTotals own;
  Bytes records;
  for (Index round = 0; round < rounds; ++round) {
    records.clear();
    agree(ranks, [&] {
      const Index slab =
          reader.prefers_turns() ? round * ranks.size() + ranks.rank() : ranks.rank() * rounds + round;
      own += reader.read(slab, rounds * ranks.size(), records, team);
    });
    take(records);
    meter.show(round + 1, rounds);
  }
  CountTotals totals;
  for (const CountTotals& part : ranks.gather_all(own)) totals += part;
  return totals;
}

}  // namespace syncyte
