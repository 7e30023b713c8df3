#include "commands/export.hpp"

#include "core/stopwatch.hpp"
#include "dataset/embeddings.hpp"
#include "io/write/atlas_writer.hpp"
#include "io/write/h5ad_writer.hpp"
#include "job/file_command.hpp"
#include "job/shared_output.hpp"

namespace syncyte {
namespace {

OutputKind kind_by_ending(const std::filesystem::path& out) {
  const std::string ending = lower_case(out.extension().string());
  if (ending == ".h5ad") return OutputKind::h5ad;
  if (ending == ".zarr") return OutputKind::zarr;
  if (ending == ".h5") return OutputKind::tenx;
  refuse(
      "--out is {}, whose ending names no format. End it with .h5ad, with .zarr, or with .h5 for a 10x file.",
      printable(out.string()));
}

// Collective over the world. The first rank has the writer. Returns the digest of the counts.
std::uint64_t write_counts(const FileJob& job, AtlasWriter* writer, Index& n_nonzeros) {
  const Communicator& world = job.context.cluster.world;
  ThreadTeam& team = job.context.team;
  const auto send = [&](CsrPart part, ByteView own) {
    send_in_turn(world, own, [&](int /*rank*/, ByteView values) { writer->append(part, values); });
  };
  send(CsrPart::ends, bytes_of(std::span(&n_nonzeros, world.is_first() ? 1 : 0)));
  std::uint64_t digest = 0;
  std::vector<Index> ends;
  read_in_order(job.dataset, Index{team.size()} << 19, "Writing", job.context, [&](const CountSlab& slab) {
    digest += slab.digest(team);
    const std::vector<Index> sizes = world.gather_all(slab.offsets.back());
    const Index start = std::reduce(sizes.begin(), sizes.begin() + world.rank(), n_nonzeros);
    n_nonzeros = std::reduce(sizes.begin(), sizes.end(), n_nonzeros);
    ends.assign(slab.offsets.begin() + 1, slab.offsets.end());
    for (Index& end : ends) end += start;
    send(CsrPart::ends, bytes_of(std::span(ends)));
    send(CsrPart::genes, bytes_of(std::span(slab.genes)));
    send(CsrPart::counts, bytes_of(std::span(slab.counts)));
  });
  return sum_digests(digest, world);
}

// `cells_table` is a 10x file's.
Identities write_atlas(const FileJob& job, OutputKind kind, bool compress,
                       const std::filesystem::path& cells_table, std::string& summary) {
  const auto& [dataset, context, out] = job;
  const Communicator& world = context.cluster.world;
  const Index n_genes = std::ssize(dataset.gene_names());
  std::optional<PendingFile> aside;
  std::filesystem::path annotations = out.pending();
  std::unique_ptr<AtlasWriter> writer;
  on_first_rank(world, [&] {
    if (kind != OutputKind::h5ad)
      annotations = aside.emplace(context.scratch / "annotations", random_mark()).path();
    Hdf5Node root = create_h5ad(annotations);
    dataset.write_obs(root, context.reporter);
    dataset.write_var(root, true);
    copy_embeddings(dataset, add_dictionary(root, "obsm"), context.reporter);
    root.close();
    const AtlasWriter::Setup setup{annotations, out.pending(), dataset.n_cells(),
                                   n_genes,     compress,      context.team};
    writer = kind == OutputKind::h5ad   ? h5ad_atlas_writer(setup)
             : kind == OutputKind::zarr ? zarr_atlas_writer(setup)
                                        : tenx_atlas_writer(setup, cells_table);
  });
  Index n_nonzeros = 0;
  Identities identities{dataset.identify(write_counts(job, writer.get(), n_nonzeros)).text()};
  on_first_rank(world, [&] {
    writer->finish_counts();
    if (aside) record_identities(annotations, identities);
    writer->finish();
  });
  summary = fmt::format("{} x {} ({})", counted(dataset.n_cells(), "cell"), counted(n_genes, "gene"),
                        counted(n_nonzeros, "nonzero"));
  return identities;
}

}  // namespace

void export_atlas(const ExportRequest& request, const Cluster& cluster, Reporter& reporter) {
  const Stopwatch watch;
  const Communicator& world = cluster.world;
  std::filesystem::path out = request.out;
  if (!out.has_filename()) out = out.parent_path();
  OutputKind kind{};
  agree(world, [&] { kind = kind_by_ending(out); });
  const std::filesystem::path table_path = std::filesystem::path(out).replace_extension(".cells.csv");
  std::optional<OutputFile> cells_table;
  std::string summary;
  run_file_command(
      {request.inputs, request.data, request.running, out, kind}, cluster, reporter, [&](const FileJob& job) {
        if (kind == OutputKind::tenx) {
          agree(world, [&] { job.context.watch->require_not_read(table_path); });
          cells_table.emplace(table_path, OutputKind::csv, request.running.overwrite, world, reporter);
        }
        return write_atlas(job, kind, request.compress.value_or(kind != OutputKind::h5ad),
                           cells_table ? cells_table->pending() : "", summary);
      });
  if (cells_table) cells_table->commit(world);
  reporter.say(fmt::format(
      "Wrote {} to {} in {}.{}", summary, printable(out.string()), format_duration(watch.seconds()),
      cells_table
          ? fmt::format(" The cells' columns and embeddings are in {}.", printable(table_path.string()))
          : ""));
}

}  // namespace syncyte
