#include "syncyte/workflows/genes.hpp"

#include "syncyte/core/stopwatch.hpp"
#include "syncyte/core/text.hpp"
#include "syncyte/parallel/agreement.hpp"
#include "syncyte/store/dataset.hpp"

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

}  // namespace

void write_variable_genes(const GenesRequest& request, const Cluster& cluster, Reporter& reporter) {
  const Stopwatch watch;
  const std::filesystem::path out = request.out;
  DataOptions data = request.data;
  data.n_top_genes = data.n_top_genes.value_or(2000);  // as in scanpy
  ThreadTeam team(choose_threads(request.running, cluster));
  on_first_rank(cluster.world, [&] {
    for (const std::string& input : request.inputs) require_distinct(input, out);
    require_writable_file(out, request.running.overwrite);
  });
  if (!data.batch_key.empty() && data.hvg_batch_key.empty())
    reporter.warn(
        "--batch-key plays no part in ranking genes. To rank them within batches, give --hvg-batch-key.");
  const Dataset dataset(request.inputs, data,
                        {cluster, team, reporter, choose_scratch(request.running, out.parent_path(), cluster),
                         request.running.max_memory});
  on_first_rank(cluster.world, [&] {
    for (const Input& input : dataset.inputs().list()) require_distinct(input.address, out);
    PendingFile file(out);
    write_text_file(file.path(), genes_csv(dataset, !data.hvg_batch_key.empty()));
    file.commit();
  });
  reporter.say(fmt::format("Wrote {} in {}, with {} marked. --gene-list takes it as it is.",
                           printable(request.out), format_duration(watch.seconds()),
                           counted(std::ssize(dataset.gene_names()), "gene")));
}

}  // namespace syncyte
