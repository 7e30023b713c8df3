#include "syncyte/workflows/pack.hpp"

#include "syncyte/core/stopwatch.hpp"
#include "syncyte/core/text.hpp"
#include "syncyte/parallel/agreement.hpp"
#include "syncyte/store/cell_columns.hpp"
#include "syncyte/store/packing.hpp"
#include "training/memory_plan.hpp"

namespace syncyte {

void pack(const PackRequest& request, const Cluster& cluster, Reporter& reporter) {
  const Stopwatch watch;
  const Communicator& world = cluster.world;
  const std::filesystem::path out = request.out;
  ThreadTeam team(choose_threads(request.running, cluster));

  std::unique_ptr<PendingFile> file;
  on_first_rank(world, [&] {
    require_between("--seed", request.seed, 0, std::numeric_limits<Index>::max());
    for (const std::string& input : request.inputs) require_distinct(input, out);
    require_writable_file(out, request.running.overwrite);
    file = std::make_unique<PendingFile>(out);
  });
  const std::filesystem::path scratch = choose_scratch(request.running, out.parent_path(), cluster);
  const Dataset dataset(request.inputs, request.data,
                        {cluster, team, reporter, scratch, request.running.max_memory});
  // All of obs is packed. Any keys given are only checked, so that one config file serves pack and train.
  load_cell_columns(dataset, request.data, cluster);

  const std::unique_ptr<CountReader> counts = dataset.open_counts(team);
  const Index offsets_bytes = dataset.n_cells() * static_cast<Index>(sizeof(Index));
  const Index budget = memory_budget(request.running, cluster, offsets_bytes);
  const Index buffer_bytes = (budget - offsets_bytes) / cluster.node.size();
  agree(world, [&] {
    if (buffer_bytes < min_buffer_bytes) {
      refuse(
          "Packing needs {} on a node, and has {}. Raise --max-memory, give the job more memory, or run "
          "fewer ranks.",
          format_bytes(offsets_bytes + cluster.node.size() * min_buffer_bytes), format_bytes(budget));
    }
    for (const Input& input : dataset.inputs().list()) require_distinct(input.address, out);
    const Index coded_bytes = counts->survey().coded_bytes;
    if (world.is_first())
      require_room(out.parent_path(), (request.running.scratch.empty() ? 2 : 1) * coded_bytes, "--out");
  });

  const CountTotals totals =
      write_packed(dataset, *counts, {PendingFile::temporary_name(out), scratch, request.seed, buffer_bytes},
                   world, team, reporter);
  on_first_rank(world, [&] {
    file->commit();
    reporter.say(fmt::format("Packed {} x {} ({}) into {} ({}) in {}.", counted(dataset.n_cells(), "cell"),
                             counted(std::ssize(dataset.gene_names()), "gene"),
                             counted(totals.nonzeros, "nonzero"), printable(request.out),
                             format_bytes(static_cast<Index>(std::filesystem::file_size(out))),
                             format_duration(watch.seconds())));
  });
}

}  // namespace syncyte
