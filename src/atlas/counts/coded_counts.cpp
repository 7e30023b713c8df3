#include "atlas/counts/coded_counts.hpp"

#include <cmath>

#include "parallel/agreement.hpp"
#include "store/records.hpp"

namespace syncyte {
namespace {

// Atlases are sorted by donor, so the sample is taken in spots spread over the chosen cells' inputs.
std::vector<Range> sample_spots(const RowChoice& choice) {
  constexpr Index spot_work = 1 << 16;
  std::vector<Range> wanted;
  Index total = 0;
  for (const Input& input : choice.inputs.list()) {
    if (choice.cells.cells_in(input.rows).empty()) continue;
    wanted.push_back(input.work);
    total += input.work.size();
  }
  const Index n_spots = std::clamp<Index>(total / (32 * spot_work), 1, 32);
  std::vector<Range> spots;
  Index passed = 0;
  for (const Range work : wanted) {
    const auto next_middle = [&] { return total / (2 * n_spots) * (2 * std::ssize(spots) + 1) - passed; };
    while (std::ssize(spots) < n_spots && next_middle() < work.size()) {
      const Index begin = work.begin + std::max<Index>(0, next_middle() - spot_work / 2);
      spots.push_back({begin, std::min(work.end, begin + spot_work)});
    }
    passed += work.size();
  }
  return spots;
}

}  // namespace

CodedCounts::CodedCounts(const RowChoice& choice, const Cluster& cluster, ThreadTeam& team)
    : rows_(choice, cluster, team), coders_(team.size()) {
  take_survey(choice, cluster.world);
}

// A spot is read by the rank that will read that part anyway, and sent to the first in a provisional code.
void CodedCounts::take_survey(const RowChoice& choice, const Communicator& ranks) {
  const RowReader::Extent extent = rows_.measure();
  const Index n_genes = std::ranges::max(choice.genes) + 1;
  survey_.max_cell_nonzeros = std::min(n_genes, extent.most_entries);
  PairHistogram histogram;
  Index sampled_work = 0;
  Bytes own;
  Bytes records;
  std::vector<std::int32_t> genes(n_genes);
  std::vector<float> counts(n_genes);
  for (Range spot : sample_spots(choice)) {
    own.clear();
    agree(ranks, [&] {
      if (!Range{0, work()}.part(ranks.rank(), ranks.size()).contains(spot.begin)) return;
      // One cell, or one page of a packed file, may be more than a spot.
      for (; own.empty() && spot.size() < 2 * work(); spot.begin -= spot.size()) {
        rows_.sample({std::max<Index>(0, spot.begin), spot.end}, [&](const RowSlab& slab) {
          sampled_work += slab.work;
          for (const CountRow row : slab.rows) {
            const bool is_codable =
                std::ranges::all_of(row.counts, [](float value) { return value > 0 && value <= max_count; });
            coders_[0].add(0, is_codable ? row : CountRow(), survey_.code);
          }
        });
        coders_[0].flush(own);
      }
    });
    std::vector<ByteView> outgoing(ranks.size());
    outgoing[0] = own;
    ranks.exchange(outgoing, records);
    for_each_record(records, [&](const Record& row) {
      const Range entries{0, CountCode::nonzeros(row.payload)};
      survey_.code.decode(row.payload, n_genes, genes.data(), counts.data());
      histogram.add({slice(genes, entries), slice(counts, entries)});
    });
  }

  const double scale = static_cast<double>(extent.work) /
                       static_cast<double>(std::max<Index>(1, ranks.combine(sampled_work, Combine::sum)));
  Bytes shared;
  if (ranks.is_first()) {
    const CountCode code(histogram);
    code.save(shared);
    append_varint(shared, std::llround(scale * static_cast<double>(code.coded_bytes(histogram))));
  }
  ranks.broadcast(shared);
  ByteReader in(shared);
  survey_.code = CountCode::load(in);
  survey_.coded_bytes = in.varint();
}

CountTotals CodedCounts::read(Index slab, Index n_slabs, Bytes& records, ThreadTeam& team) {
  CountTotals totals;
  rows_.read_dealt(Range{0, work()}.part(slab, n_slabs), [&](const RowSlab& found) {
    team.run([&](int thread) {
      const Range own = Range{0, std::ssize(found.cells)}.part(thread, team.size());
      for (Index i = own.begin; i < own.end; ++i)
        coders_[thread].add(found.cells[i], found.rows[i], survey_.code);
    });
    for (RowCoder& coder : coders_) totals += coder.flush(records);
  });
  return totals;
}

}  // namespace syncyte
