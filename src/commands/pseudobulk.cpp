#include "commands/pseudobulk.hpp"

#include "core/stopwatch.hpp"
#include "core/text.hpp"
#include "inference/expression/group_table.hpp"
#include "inference/model_job.hpp"
#include "io/write/h5ad_writer.hpp"
#include "job/shared_output.hpp"

namespace syncyte {
namespace {

// Over this rank's cells, as [groups, genes]. Doubles hold sums of whole counts exactly, in any order.
// The pass that has the first group also adds its counts to `digest`.
std::vector<double> sum_groups(const Dataset& dataset, std::span<const std::int32_t> group_of_cell,
                               Range groups, const DataContext& context, std::uint64_t& digest) {
  const Index n_genes = std::ssize(dataset.gene_names());
  std::vector<double> sums(groups.size() * n_genes);
  RowReader reader(dataset.rows(), context.cluster, context.team);
  reader.read_all(cached_slab_work(context.team), "Summing", context.reporter, [&](const RowSlab& slab) {
    if (groups.begin == 0) digest += slab.digest();
    for (std::size_t i = 0; i < slab.cells.size(); ++i) {
      const Index group = group_of_cell[slab.cells[i]];
      if (!groups.contains(group)) continue;
      double* const total = &sums[(group - groups.begin) * n_genes];
      const CountRow row = slab.rows[i];
      for (std::size_t e = 0; e < row.genes.size(); ++e) total[row.genes[e]] += row.counts[e];
    }
  });
  return sums;
}

Identities write_sums(const PseudobulkRequest& request, const FileJob& job) {
  const Dataset& dataset = job.dataset;
  const DataContext& context = job.context;
  const Cluster& cluster = context.cluster;
  const Communicator& world = cluster.world;
  Reporter& reporter = context.reporter;
  const GroupTable table(dataset.obs(), request.groupby, world, reporter);
  const SharedArray<std::int32_t> group_of_cell(cluster, dataset.n_cells(), "a column of obs");
  share_pieces(dataset.n_cells(), cluster.node, world,
               [&](Range cells) { table.read_rows(cells, slice(group_of_cell.values(), cells)); });
  group_of_cell.publish();

  const Range groups{0, table.rows()};
  const Index n_genes = std::ssize(dataset.gene_names());
  const Index row_bytes = n_genes * Index{sizeof(double)};
  const Index groups_per_pass =
      std::max<Index>(1, std::min<Index>(table_budget(request.running, cluster), 1 << 30) / row_bytes);
  reporter.say(fmt::format("Summing {} into {} x {}: {}, in {} over the counts.",
                           counted(dataset.n_cells(), "cell"), counted(groups.size(), "group"),
                           counted(n_genes, "gene"), format_bytes(groups.size() * row_bytes),
                           counted(groups.pieces(groups_per_pass), "pass", "passes")));
  std::optional<Hdf5Node> root;
  on_first_rank(world, [&] {
    require_room(job.out.folder(), groups.size() * row_bytes, "--out");
    root = create_h5ad(job.out.pending());
    table.write_obs(*root);
    dataset.write_var(*root, true);
    add_dense<double>(*root, "X", groups.size(), n_genes);
  });
  std::uint64_t digest = 0;
  for (Index pass = 0; pass < groups.pieces(groups_per_pass); ++pass) {
    const Range some = groups.piece(pass, groups_per_pass);
    std::vector<double> sums = sum_groups(dataset, group_of_cell.values(), some, context, digest);
    world.combine_each(std::span(sums), Combine::sum);
    on_first_rank(world, [&] { root.value()["X"].write<double>(some, sums); });
  }
  on_first_rank(world, [&] { root.value().close(); });
  return {dataset.identify(sum_digests(digest, world)).text()};
}

}  // namespace

void pseudobulk(const PseudobulkRequest& request, const Cluster& cluster, Reporter& reporter) {
  const Stopwatch watch;
  agree(cluster.world, [&] {
    if (request.groupby.empty())
      refuse("--groupby is missing. Give the columns that make a sample, such as donor,cell_type.");
  });
  DataOptions data = request.data;
  data.groupby = request.groupby;
  run_file_command({request.inputs, data, request.running, request.out, OutputKind::h5ad}, cluster, reporter,
                   [&](const FileJob& job) { return write_sums(request, job); });
  reporter.say(fmt::format("Wrote {} in {}.", printable(request.out), format_duration(watch.seconds())));
}

}  // namespace syncyte
