#include "core/progress_meter.hpp"
#include "dataset/dataset.hpp"
#include "parallel/agreement.hpp"
#include "store/data_identity.hpp"
#include "store/record_sorter.hpp"

namespace syncyte {
namespace {

using TakeSlab = std::function<void(const CountSlab&)>;

void start_slab(CountSlab& slab, Index first_cell) {
  slab.cells = {first_cell, first_cell};
  slab.offsets.resize(1);
}

// The arrays keep their length from round to round, since growing them would first fill them with zeros.
void append_rows(const RowSlab& found, CountSlab& slab, ThreadTeam& team) {
  if (slab.cells.empty()) start_slab(slab, found.cells[0]);
  const Index first = slab.cells.size();
  slab.cells.end += std::ssize(found.cells);
  for (const CountRow row : found.rows) slab.offsets.push_back(slab.offsets.back() + std::ssize(row.genes));
  if (first == 0 && found.arrays != nullptr) {
    slab.genes.swap(found.arrays->genes);
    return slab.counts.swap(found.arrays->values);
  }
  slab.genes.resize(std::max(slab.offsets.back(), std::ssize(slab.genes)));
  slab.counts.resize(slab.genes.size());
  team.run([&](int thread) {
    const Range own = Range{0, std::ssize(found.rows)}.part(thread, team.size());
    for (Index i = own.begin; i < own.end; ++i) {
      std::ranges::copy(found.rows[i].genes, slab.genes.begin() + slab.offsets[first + i]);
      std::ranges::copy(found.rows[i].counts, slab.counts.begin() + slab.offsets[first + i]);
    }
  });
}

// Calls fill(round, slab) and then take(slab).
void take_in_rounds(Index rounds, Index n_cells, std::string_view activity, Reporter& reporter,
                    const std::function<void(Index, CountSlab&)>& fill, const TakeSlab& take) {
  const ProgressMeter meter(activity, n_cells, reporter);
  CountSlab slab;
  for (Index round = 0; round < rounds; ++round) {
    start_slab(slab, 0);
    fill(round, slab);
    slab.genes.resize(slab.offsets.back());
    slab.counts.resize(slab.offsets.back());
    take(slab);
    meter.show(round + 1, rounds);
  }
}

void read_sorted(const Dataset& dataset, Index slab_nonzeros, std::string_view activity,
                 const DataContext& context, const TakeSlab& take) {
  const Communicator& ranks = context.cluster.world;
  const std::unique_ptr<CountReader> counts = dataset.open_counts(context.team);
  const CountSurvey& survey = counts->survey();
  std::unique_ptr<RecordSorter> sorter;
  agree(ranks, [&] {
    // A nonzero takes about a byte.
    const Index record_bytes = survey.coded_bytes + dataset.n_cells() * static_cast<Index>(sizeof(Record));
    sorter = std::make_unique<RecordSorter>(context.scratch, dataset.n_cells(), record_bytes,
                                            std::max(slab_nonzeros, record_bytes / 1000));
  });
  read_in_rounds(*counts, slab_nonzeros, ranks, context.team, context.reporter, [&](ByteView records) {
    agree(ranks, [&] { for_each_record(records, [&](const Record& row) { sorter->add(row); }); });
  });

  const auto decode = [&](const Record& row, CountSlab& slab) {
    const Index first = slab.offsets.back();
    slab.offsets.push_back(first + CountCode::nonzeros(row.payload));
    slab.genes.resize(slab.offsets.back());
    slab.counts.resize(slab.offsets.back());
    survey.code.decode(row.payload, std::ssize(dataset.gene_names()), slab.genes.data() + first,
                       slab.counts.data() + first);
  };
  const auto fill = [&](Index round, CountSlab& slab) {
    const Range buckets = Range{0, sorter->n_buckets()}.piece(round, ranks.size());
    for (Index bucket = buckets.begin; bucket < buckets.end; ++bucket) {
      const auto rows = sorter->collect(bucket, ranks, static_cast<int>(bucket - buckets.begin));
      agree(ranks, [&] {
        if (!rows.empty()) slab.cells = sorter->keys_of(bucket);
        for (const Record& row : rows) decode(row, slab);
      });
    }
  };
  take_in_rounds(divide_up(sorter->n_buckets(), ranks.size()), dataset.n_cells(), activity, context.reporter,
                 fill, take);
}

}  // namespace

std::uint64_t CountSlab::digest(ThreadTeam& team) const {
  std::atomic<std::uint64_t> total = 0;
  team.run([&](int thread) {
    const Range own = Range{0, cells.size()}.part(thread, team.size());
    std::uint64_t sum = 0;
    for (Index i = own.begin; i < own.end; ++i) sum += digest_of_row(cells.begin + i, row(i));
    total += sum;
  });
  return total;
}

void read_in_order(const Dataset& dataset, Index slab_nonzeros, std::string_view activity,
                   const DataContext& context, const TakeSlab& take) {
  if (std::ranges::any_of(dataset.inputs().list(), &Input::is_packed))
    return read_sorted(dataset, slab_nonzeros, activity, context, take);
  const Communicator& ranks = context.cluster.world;
  RowReader reader(dataset.rows(), context.cluster, context.team);
  const Index rounds = divide_up(reader.work(), slab_nonzeros * ranks.size());
  const auto fill = [&](Index round, CountSlab& slab) {
    agree(ranks, [&] {
      reader.read(Range{0, reader.work()}.part(round * ranks.size() + ranks.rank(), rounds * ranks.size()),
                  [&](const RowSlab& found) { append_rows(found, slab, context.team); });
    });
  };
  take_in_rounds(rounds, dataset.n_cells(), activity, context.reporter, fill, take);
}

}  // namespace syncyte
