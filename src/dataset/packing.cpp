#include "dataset/packing.hpp"

#include <numeric>

#include "core/progress_meter.hpp"
#include "parallel/agreement.hpp"
#include "store/record_sorter.hpp"

namespace syncyte {

CountTotals write_packed(const Dataset& dataset, CountReader& counts, const PackingPlan& plan,
                         const Communicator& ranks, ThreadTeam& team, Reporter& reporter) {
  const Index n_cells = dataset.n_cells();
  const Permutation shuffle = cell_shuffle(n_cells, plan.seed);
  // A third goes to the slab, and the sorter takes two buffers and a list of the records in one.
  const Index buffer_bytes = std::min(ranks.combine(plan.buffer_bytes, Combine::min),
                                      std::max<Index>(128 << 20, counts.survey().coded_bytes / 100));
  const Index slab_nonzeros = std::min<Index>(4 << 20, buffer_bytes / 3 / slab_bytes_per_nonzero);
  const Index record_bytes = counts.survey().coded_bytes + n_cells * static_cast<Index>(sizeof(Record));

  std::unique_ptr<RecordSorter> sorter;
  std::unique_ptr<PackedWriter> writer;
  agree(ranks, [&] {
    sorter = std::make_unique<RecordSorter>(plan.scratch, n_cells, record_bytes, buffer_bytes / 4);
    if (!ranks.is_first()) return;
    PackedDescription description{.seed = plan.seed,
                                  .n_cells = n_cells,
                                  .matrix = dataset.matrix(),
                                  .gene_rows = std::vector<std::int32_t>(dataset.gene_names().size()),
                                  .code = counts.survey().code};
    std::iota(description.gene_rows.begin(), description.gene_rows.end(), 0);
    const auto annotate = [&](const Hdf5Node& root) {
      dataset.write_obs(root, reporter);
      dataset.write_var(root, true);
      if (dataset.matrix().raw) dataset.write_var(root.add_group("raw"), true);
    };
    writer = std::make_unique<PackedWriter>(plan.path, annotate, std::move(description));
  });

  CountTotals totals = read_in_rounds(counts, slab_nonzeros, ranks, team, reporter, [&](ByteView records) {
    agree(ranks, [&] {
      for_each_record(records,
                      [&](const Record& row) { sorter->add({shuffle.inverse(row.key), row.payload}); });
    });
  });

  const ProgressMeter meter("Packing", n_cells, reporter);
  for (Index bucket = 0; bucket < sorter->n_buckets(); ++bucket) {
    const std::vector<Record> rows = sorter->collect(bucket, ranks, 0);
    on_first_rank(ranks, [&] {
      for (const Record& row : rows) writer->add(row.payload);
    });
    meter.show(sorter->keys_of(bucket).end, n_cells);
  }
  const DataIdentity identity = dataset.identify(totals, team, reporter);
  totals.digest = identity.counts;
  on_first_rank(ranks, [&] { writer->finish(totals, identity.text()); });
  return totals;
}

}  // namespace syncyte
