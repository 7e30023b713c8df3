#include "commands/atlas/steps.hpp"

#include "atlas/columns/annotations.hpp"
#include "atlas/labels/gene_pattern.hpp"
#include "atlas/query/query_syntax.hpp"
#include "commands/cluster/graph_file.hpp"
#include "commands/doublets/doublets.hpp"
#include "commands/doublets/verdict_log.hpp"
#include "commands/export.hpp"
#include "commands/genes.hpp"
#include "commands/pack.hpp"
#include "commands/qc/qc.hpp"
#include "commands/train.hpp"
#include "job/command_line.hpp"
#include "training/state/checkpoint.hpp"

namespace syncyte {
namespace {

// A step's `run`, from its request and its command's function.
template <class Request>
auto runner(Request request, void (*command)(const Request&, const Cluster&, Reporter&)) {
  return [request = std::move(request), command](const RunOptions& running, const Cluster& cluster,
                                                 Reporter& reporter) {
    Request now = request;
    now.running = running;
    command(now, cluster, reporter);
  };
}

std::string spell_seed(Index seed) {
  return seed == 0 ? "" : spell_option("seed", std::to_string(seed));
}

}  // namespace

std::string AtlasStep::command() const {
  return fmt::format("syncyte {}{}{} --out{} --overwrite", name, inputs, options, spell_path(out));
}

AtlasSteps::AtlasSteps(const AtlasRequest& request, std::vector<std::string> addresses,
                       std::filesystem::path folder)
    : request_(request),
      addresses_(std::move(addresses)),
      folder_(std::move(folder)),
      batch_key_(request.data.batch_key),
      sample_key_(request.data.sample_key) {
  if (sample_key_.empty()) sample_key_ = addresses_.size() > 1 ? "source" : batch_key_;
  if (batch_key_.empty() && addresses_.size() > 1) batch_key_ = sample_key_;
}

void AtlasSteps::check() const {
  const DataOptions& data = request_.data;
  check_data_options(data);
  syncyte::check(QcRequest{.data = qc_data(), .n_mads = request_.n_mads});
  syncyte::check(TrainRequest{.data = data, .model = request_.model, .training = request_.training});
  require_between("--doublet-threshold", request_.doublet_threshold.value_or(0), 0, 1);
  checked_resolutions(request_.graph);
  syncyte::check(marker_options());
  if (!data.cells.empty() && !data.cells.starts_with('@')) parse_query({data.cells, "--cells"});
  for (const auto& [option, genes] : {std::pair{"--gene-list", data.gene_list},
                                      {"--exclude-genes", data.exclude_genes},
                                      {"--include-genes", data.include_genes}}) {
    if (is_gene_pattern(genes)) {
      gene_pattern(genes, option);
    } else if (!genes.empty()) {
      require_readable_file(genes);
    }
  }
}

DataOptions AtlasSteps::from_pack() const {
  DataOptions data;
  data.allow_non_counts = request_.data.allow_non_counts;
  return data;
}

DataOptions AtlasSteps::sound_cells() const {
  DataOptions data = from_pack();
  data.obs = folder_ / "qc";
  data.listed_only = true;
  data.cells = "not outlier";
  return data;
}

DataOptions AtlasSteps::clustered_cells() const {
  DataOptions data = from_pack();
  data.obs = clusters();
  data.listed_only = true;
  return data;
}

DataOptions AtlasSteps::qc_data() const {
  const DataOptions& given = request_.data;
  DataOptions data = from_pack();
  std::tie(data.cells, data.min_genes, data.max_genes, data.min_counts, data.max_counts, data.qc_vars,
           data.encoding) = std::tie(given.cells, given.min_genes, given.max_genes, given.min_counts,
                                     given.max_counts, given.qc_vars, given.encoding);
  data.sample_key = sample_key_;
  return data;
}

DataOptions AtlasSteps::genes_data() const {
  const DataOptions& given = request_.data;
  DataOptions data = sound_cells();
  std::tie(data.n_top_genes, data.hvg_flavor, data.span, data.min_cells, data.gene_mask, data.gene_list,
           data.exclude_genes, data.include_genes, data.encoding) =
      std::tie(given.n_top_genes, given.hvg_flavor, given.span, given.min_cells, given.gene_mask,
               given.gene_list, given.exclude_genes, given.include_genes, given.encoding);
  data.hvg_batch_key = given.hvg_batch_key.empty() ? batch_key_ : given.hvg_batch_key;
  return data;
}

std::string AtlasSteps::cluster_key() const {
  return cluster_keys(request_.graph)[0];
}

MarkerOptions AtlasSteps::marker_options() const {
  MarkerOptions test = request_.markers;
  test.groupby = cluster_key();
  return test;
}

// Nothing is left out here, so that no threshold calls for reading the inputs again.
AtlasStep AtlasSteps::pack() const {
  const DataOptions& given = request_.data;
  DataOptions data = from_pack();
  std::tie(data.layer, data.use_raw, data.modality, data.genome, data.genes_in, data.join, data.gene_key,
           data.encoding, data.obs, data.more_obs, data.listed_only, data.index_unique) =
      std::tie(given.layer, given.use_raw, given.modality, given.genome, given.genes_in, given.join,
               given.gene_key, given.encoding, given.obs, given.more_obs, given.listed_only,
               given.index_unique);
  // The same barcode turns up in many samples.
  if (data.index_unique.empty() && addresses_.size() > 1) data.index_unique = "-";
  AtlasStep step{.name = "pack", .options = spell_changes(data), .out = counts(), .reads = addresses_};
  for (const std::string& input : request_.inputs) {
    step.inputs += spell_path(without_secrets(input));
    if (input.starts_with('@')) step.reads.push_back(input.substr(1));
  }
  for (const std::string& table : data.obs_tables()) step.reads.push_back(table_at(table));
  // Those of later steps, so that a misspelt one is refused before the inputs are read.
  data.later_keys = {{"--batch-key", given.batch_key},
                     {"--sample-key", given.sample_key},
                     {"--hvg-batch-key", given.hvg_batch_key}};
  for (const std::string& key : given.categorical_covariate_keys)
    data.later_keys.emplace_back("--categorical-covariate-keys", key);
  for (const std::string& key : given.continuous_covariate_keys)
    data.later_keys.emplace_back("--continuous-covariate-keys", key);
  step.run = runner(PackRequest{request_.inputs, step.out, data}, syncyte::pack);
  return step;
}

AtlasStep AtlasSteps::qc() const {
  const QcRequest request{{counts()}, folder_ / "qc", qc_data(), request_.n_mads};
  AtlasStep step{
      "qc",
      spell_path(counts()),
      spell_changes(request.data) +
          (request.n_mads == default_mads ? "" : spell_option("n-mads", fmt::format("{}", request.n_mads))),
      request.out,
      {counts()},
      nullptr,
      runner(request, control_quality)};
  for (const std::string& set : request.data.qc_vars) step.reads.push_back(set.substr(set.find('=') + 1));
  if (request.data.cells.starts_with('@')) step.reads.push_back(request.data.cells.substr(1));
  return step;
}

AtlasStep AtlasSteps::genes() const {
  const GenesRequest request{{counts()}, folder_ / "genes.csv", genes_data()};
  const DataOptions& data = request.data;
  return {"genes",
          spell_path(counts()),
          spell_changes(data),
          request.out,
          {counts(), qc().result(), data.gene_list, data.exclude_genes, data.include_genes},
          nullptr,
          runner(request, write_variable_genes)};
}

AtlasStep AtlasSteps::train() const {
  TrainRequest request{{counts()}, folder_ / "model", sound_cells(), request_.model, request_.training};
  DataOptions& data = request.data;
  data.gene_list = genes().out;
  data.batch_key = batch_key_;
  data.categorical_covariate_keys = request_.data.categorical_covariate_keys;
  data.continuous_covariate_keys = request_.data.continuous_covariate_keys;
  return {"train",
          spell_path(counts()),
          spell_changes(data) + spell_changes(request.model) + spell_changes(request.training),
          request.out,
          {counts(), qc().result(), data.gene_list},
          checkpoint_names[0],
          runner(request, syncyte::train)};
}

AtlasStep AtlasSteps::doublets() const {
  DoubletsRequest request{{train().out, {counts()}, folder_ / "doublets", sound_cells()},
                          {.sample_key = sample_key_, .threshold = request_.doublet_threshold}};
  request.seed = request_.training.seed;
  const std::string options =
      spell_changes(request.data) + spell_changes(request.solo) + spell_seed(request.seed);
  request.data.join = Join::outer;
  return {"doublets",
          spell_path(request.model) + spell_path(counts()),
          options,
          request.out,
          {counts(), qc().result(), train().result()},
          doublets_checkpoint_name,
          runner(request, find_doublets)};
}

AtlasStep AtlasSteps::cluster(bool after_doublets) const {
  const AtlasStep before = after_doublets ? doublets() : train();
  ClusterRequest request{before.out, clusters(), {}, request_.graph};
  request.graph.seed = request_.training.seed;
  request.data.batch_key = batch_key_;
  if (after_doublets) request.data.cells = "not predicted_doublet";
  return {"cluster",
          spell_path(request.latent),
          spell_changes(request.data) + spell_changes(request.graph),
          request.out,
          {before.result()},
          graph_checkpoint_name,
          runner(request, cluster_cells)};
}

AtlasStep AtlasSteps::markers() const {
  const MarkersRequest request{{counts()}, folder_ / "markers.csv", clustered_cells(), marker_options()};
  return {"markers",
          spell_path(counts()),
          spell_changes(request.data) + spell_changes(request.test),
          request.out,
          {counts(), clusters() / "run.json"},
          nullptr,
          runner(request, find_markers)};
}

AtlasStep AtlasSteps::export_counts() const {
  const ExportRequest request{{counts()}, folder_ / "atlas.h5ad", true, clustered_cells()};
  return {"export",
          spell_path(counts()),
          spell_changes(request.data) + " --compress",
          request.out,
          {counts(), clusters() / "run.json"},
          nullptr,
          runner(request, export_atlas)};
}

}  // namespace syncyte
