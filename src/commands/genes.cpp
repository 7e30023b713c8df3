#include "commands/genes.hpp"

#include "core/stopwatch.hpp"
#include "core/text.hpp"
#include "job/file_command.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

std::string genes_csv(const Dataset& dataset, bool has_batches) {
  const GeneChoice& genes = dataset.genes();
  std::string csv =
      fmt::format("gene,highly_variable,highly_variable_rank,means,variances,variances_norm{}\n",
                  has_batches ? ",highly_variable_nbatches" : "");
  for (std::size_t i = 0; i < genes.ranked.size(); ++i) {
    const GeneFigures& figures = genes.figures[i];
    csv += fmt::format("{},{},{},{},{},{}", csv_field(dataset.inputs().genes().names()[genes.ranked[i]]),
                       to_text(genes.places[genes.ranked[i]] >= 0),
                       figures.rank ? fmt::format("{:.1f}", *figures.rank) : "", figures.mean,
                       figures.variance, figures.normalized_variance);
    csv += has_batches ? fmt::format(",{}\n", figures.n_batches) : "\n";
  }
  return csv;
}

// The table comes from all the genes that were ranked, and not only from those that were chosen. Collective.
DataIdentity identify_ranked(const Dataset& dataset) {
  DataIdentity identity = dataset.identify(dataset.genes().ranked_digest);
  std::vector<std::string> names;
  for (const std::int32_t gene : dataset.genes().ranked)
    names.push_back(dataset.inputs().genes().names()[gene]);
  identity.genes = digest_of_names(names);
  return identity;
}

}  // namespace

void write_variable_genes(const GenesRequest& request, const Cluster& cluster, Reporter& reporter) {
  const Stopwatch watch;
  DataOptions data = request.data;
  data.n_top_genes = data.n_top_genes.value_or(2000);  // as in scanpy
  data.digests_ranked_counts = true;
  if (!data.batch_key.empty() && data.hvg_batch_key.empty())
    reporter.warn(
        "--batch-key plays no part in ranking genes. To rank them within batches, give --hvg-batch-key.");
  Index n_marked = 0;
  run_file_command({request.inputs, data, request.running, request.out, OutputKind::csv}, cluster, reporter,
                   [&](const FileJob& job) {
                     on_first_rank(cluster.world, [&] {
                       write_text_file(job.out.pending(),
                                       genes_csv(job.dataset, !data.hvg_batch_key.empty()));
                     });
                     n_marked = std::ssize(job.dataset.gene_names());
                     return Identities{identify_ranked(job.dataset).text()};
                   });
  reporter.say(fmt::format("Wrote {} in {}, with {} marked. --gene-list takes it as it is.",
                           printable(request.out), format_duration(watch.seconds()),
                           counted(n_marked, "gene")));
}

}  // namespace syncyte
