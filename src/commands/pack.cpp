#include "commands/pack.hpp"

#include "core/stopwatch.hpp"
#include "core/text.hpp"
#include "dataset/cell_columns.hpp"
#include "dataset/packing.hpp"
#include "job/file_command.hpp"
#include "parallel/agreement.hpp"
#include "training/data/memory_plan.hpp"

namespace syncyte {

namespace {

CountTotals write_pack(const PackRequest& request, const FileJob& job) {
  const auto& [dataset, context, out] = job;
  const Cluster& cluster = context.cluster;
  // All of obs is packed. Any keys given are only checked, so that one config file serves pack and train.
  load_cell_columns(dataset, request.data, cluster);
  const std::unique_ptr<CountReader> counts = dataset.open_counts(context.team);

  const Index offsets_bytes = dataset.n_cells() * static_cast<Index>(sizeof(Index));
  const Index budget = memory_budget(request.running, cluster, offsets_bytes);
  const Index buffer_bytes = (budget - offsets_bytes) / cluster.node.size();
  agree(cluster.world, [&] {
    if (buffer_bytes < min_buffer_bytes) {
      refuse(
          "Packing needs {} on a node, and has {}. Raise --max-memory, give the job more memory, or run "
          "fewer ranks.",
          format_bytes(offsets_bytes + cluster.node.size() * min_buffer_bytes), format_bytes(budget));
    }
    const Index coded_bytes = counts->survey().coded_bytes;
    if (cluster.world.is_first())
      require_room(job.out.folder(), (request.running.scratch.empty() ? 2 : 1) * coded_bytes, "--out");
  });
  return write_packed(dataset, *counts, {out.pending(), context.scratch, request.seed, buffer_bytes},
                      cluster.world, context.team, context.reporter);
}

}  // namespace

void pack(const PackRequest& request, const Cluster& cluster, Reporter& reporter) {
  const Stopwatch watch;
  agree(cluster.world,
        [&] { require_between("--seed", request.seed, 0, std::numeric_limits<Index>::max()); });
  std::string summary;
  run_file_command({request.inputs, request.data, request.running, request.out, OutputKind::packed}, cluster,
                   reporter, [&](const FileJob& job) {
                     const CountTotals totals = write_pack(request, job);
                     on_first_rank(cluster.world, [&] {
                       summary = fmt::format(
                           "Packed {} x {} ({}) into {} ({})", counted(job.dataset.n_cells(), "cell"),
                           counted(std::ssize(job.dataset.gene_names()), "gene"),
                           counted(totals.nonzeros, "nonzero"), printable(request.out),
                           format_bytes(static_cast<Index>(std::filesystem::file_size(job.out.pending()))));
                     });
                     return Identities();  // the file's header has the data's
                   });
  reporter.say(fmt::format("{} in {}.", summary, format_duration(watch.seconds())));
}

}  // namespace syncyte
