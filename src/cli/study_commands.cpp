#include "cli/study_commands.hpp"

#include "cli/data_options.hpp"
#include "cli/shared_options.hpp"
#include "commands/atlas/atlas.hpp"
#include "commands/export.hpp"
#include "commands/pseudobulk.hpp"
#include "commands/qc/qc.hpp"

namespace syncyte::cli {
namespace {

void add_reading_options(OptionSet& set, DataOptions& data) {
  add_input_options(set, data);
  add_join_option(set, data);
}

// For a command that trains no model.
void add_choosing_options(OptionSet& set, DataOptions& data) {
  add_reading_options(set, data);
  add_cell_options(set, data);
  set.heading("Genes");
  add_gene_filter_options(set, data);
}

void add_outlier_options(OptionSet& set, DataOptions& data, double& n_mads) {
  set.heading("Outliers");
  set.add_key(
      "sample-key", data.sample_key,
      "the column of obs with each cell's sample (default: each of several inputs, or else the batch)");
  set.add("n-mads", n_mads, "X",
          "the median absolute deviations from its sample's median that make a cell an outlier");
  set.add("min-genes", data.min_genes, "N",
          "a cell with fewer genes is an outlier too" +
              (data.min_genes ? fmt::format(" (default {})", *data.min_genes) : ""));
  set.add("min-counts", data.min_counts, "X", "so is one with fewer counts");
  set.add("max-genes", data.max_genes, "N", "so is one with more genes");
  set.add("max-counts", data.max_counts, "X", "so is one with more counts");
  add_gene_sets_option(set, data);
}

void add_test_options(OptionSet& set, MarkerOptions& test) {
  set.add("method", test.method, "NAME", "the test for markers, Wilcoxon's rank sum or Welch's t");
  set.add("tie-correct", test.tie_correct, "", "correct Wilcoxon's scores for ties");
  set.add("target-sum", test.target_sum, "X",
          "scale each cell's counts to this total before taking logarithms");
  set.add("n-genes", test.n_genes, "N", "list only this many markers for each group (default: all genes)");
}

void run_qc(const Invocation& call) {
  QcRequest request;
  OptionSet set("qc");
  add_output_options(set, request.out, request.running, "DIR", "the folder for the results");
  add_outlier_options(set, request.data, request.n_mads);
  set.add("min-cells", request.data.min_cells, "N",
          "a gene that is detected in fewer cells is an outlier (default 3)");
  add_reading_options(set, request.data);
  set.add_key("batch-key", request.data.batch_key, "the column of obs with each cell's batch");
  add_cells_option(set, request.data);
  add_streaming_options(set, request.running);
  set.add("report", request.running.report, "", "write report.html, with each sample's distributions");
  if (parse_command(call, set, &request.inputs, &request.out))
    control_quality(request, call.cluster, call.console);
}

void run_markers(const Invocation& call) {
  MarkersRequest request;
  MarkerOptions& test = request.test;
  OptionSet set("markers");
  add_output_options(set, request.out, request.running, "FILE", "the CSV file");
  set.heading("Comparison");
  set.add_key("groupby", test.groupby,
              "the column of obs with each cell's group, or several columns to combine");
  set.add("groups", test.groups, "A,B", "the groups to test, each in turn (default: all)");
  set.add("reference", test.reference, "NAME",
          "the group to compare them with (default: rest, which is all other cells)");
  set.add_key("within", test.within,
              "repeat the comparisons inside each category of this column, such as each cell type");
  add_test_options(set, test);
  add_choosing_options(set, request.data);
  add_streaming_options(set, request.running);
  if (parse_command(call, set, &request.inputs, &request.out))
    find_markers(request, call.cluster, call.console);
}

void run_pseudobulk(const Invocation& call) {
  PseudobulkRequest request;
  OptionSet set("pseudobulk");
  add_output_options(set, request.out, request.running, "FILE", "the h5ad file");
  set.add_key("groupby", request.groupby, "the columns of obs whose values together make a group");
  add_data_options(set, request.data);
  add_streaming_options(set, request.running);
  if (parse_command(call, set, &request.inputs, &request.out))
    pseudobulk(request, call.cluster, call.console);
}

void run_export(const Invocation& call) {
  ExportRequest request;
  OptionSet set("export");
  add_output_options(set, request.out, request.running, "FILE",
                     "the output, whose name ends with .h5ad, with .zarr, or with .h5 for a 10x file");
  set.add("compress", request.compress, "", "compress the counts (default: in all but h5ad)");
  set.heading("Sample");
  set.add("sample", request.data.sample, "N", "write only this many cells, drawn at random");
  set.add_key("stratify", request.data.stratify,
              "draw them from each category of this column in proportion, and at least one from each");
  set.add("seed", request.data.sample_seed, "N", "the random seed");
  add_choosing_options(set, request.data);
  add_streaming_options(set, request.running);
  if (parse_command(call, set, &request.inputs, &request.out))
    export_atlas(request, call.cluster, call.console);
}

void run_atlas(const Invocation& call) {
  AtlasRequest request;
  DataOptions& data = request.data;
  OptionSet set("atlas");
  add_output_options(set, request.out, request.running, "DIR",
                     "the folder for the results; one that has an atlas is brought up to date");
  add_reading_options(set, data);
  set.add_key("batch-key", data.batch_key,
              "the column of obs with each cell's batch, or several columns to combine (default: each of "
              "several samples)");
  set.add("categorical-covariate-keys", data.categorical_covariate_keys, "A,B",
          "further categorical columns to correct for");
  set.add("continuous-covariate-keys", data.continuous_covariate_keys, "A,B",
          "numeric columns to correct for; standardise them first");
  add_cells_option(set, data);
  add_outlier_options(set, data, request.n_mads);
  set.heading("Genes to train on");
  add_ranking_options(set, data);
  add_gene_filter_options(set, data);
  set.heading("Model");
  set.add("n-hidden", request.model.n_hidden, "N", "units in each hidden layer");
  set.add("n-latent", request.model.n_latent, "N", "dimensions of the latent space");
  set.add("n-layers", request.model.n_layers, "N", "hidden layers in the encoder, and in the decoder");
  set.add("dispersion", request.model.dispersion, "KIND", "what the dispersion varies by");
  set.add("gene-likelihood", request.model.gene_likelihood, "KIND", "the distribution of the counts");
  set.add("schedule", request.training.schedule, "KIND", "the schedule of the training, as in syncyte train");
  set.add("max-epochs", request.training.max_epochs, "N", "passes over the cells (default: the schedule's)");
  set.add("blocks-per-step", request.training.blocks_per_step, "N",
          "minibatches averaged in each step; if you set it, any number of ranks trains the same model");
  set.add("seed", request.training.seed, "N", "the random seed of every step");
  set.heading("Doublets, clusters and markers");
  set.add("doublets", request.doublets, "", "find doublets in each sample, and leave them out");
  set.add("doublet-threshold", request.doublet_threshold, "X",
          "the score above which a cell is called a doublet (default 0.8)");
  set.add("n-neighbors", request.graph.n_neighbors, "N",
          "the size of each cell's neighbourhood, counting the cell itself");
  set.add("resolution", request.graph.resolution, "X,Y",
          "Leiden's resolution, or several, of which the first gets markers (default 1)");
  set.add("min-dist", request.graph.min_dist, "X", "how close cells may lie in the UMAP, from 0 to 1");
  add_test_options(set, request.markers);
  add_streaming_options(set, request.running);
  add_device_option(set, request.running);
  add_resume_options(set, request.running);
  set.add("report", request.running.report, "", "write report.html, and each step's own");
  if (parse_command(call, set, &request.inputs, &request.out))
    build_atlas(request, call.cluster, call.console);
}

constexpr std::array commands_on_studies{
    Command{"qc", "DATA... --out DIR [options]",
            "Measure every cell and gene as scanpy does, and mark each sample's outliers",
            "  syncyte qc @samples.csv --min-genes 200 --out qc\n"
            "  syncyte train @samples.csv --obs qc --cells \"not outlier\" --batch-key donor --out run",
            run_qc},
    Command{"markers", "DATA... --groupby COLUMN --out FILE [options]",
            "Test every gene between groups of cells, as scanpy's rank_genes_groups does",
            "  syncyte markers atlas.h5ad --obs clusters --groupby leiden --out markers.csv\n"
            "  syncyte markers atlas.h5ad --groupby condition --reference control --within cell_type --out "
            "response.csv",
            run_markers},
    Command{"pseudobulk", "DATA... --groupby COLUMNS --out FILE [options]",
            "Sum the counts of each group of cells, for tests across donors",
            "  syncyte pseudobulk atlas.h5ad --groupby donor,cell_type --out sums.h5ad", run_pseudobulk},
    Command{"export", "DATA... --out FILE [options]",
            "Write the merged counts with their labels and embeddings, as h5ad, zarr or 10x",
            "  syncyte export @samples.csv --obs clusters --listed-only --obs names.csv --out atlas.h5ad\n"
            "  syncyte export atlas.h5ad --sample 100000 --stratify cell_type --out sample.h5",
            run_export},
};

}  // namespace

Command atlas_command() {
  return {"atlas", "DATA... --out DIR [options]",
          "Go from raw counts to a clustered atlas: QC, genes, scVI, doublets, clusters and markers",
          "  syncyte atlas @samples.csv --batch-key donor --out atlas\n"
          "  syncyte atlas @samples.csv --batch-key donor --resolution 2 --out atlas",
          run_atlas};
}

std::span<const Command> study_commands() {
  return commands_on_studies;
}

}  // namespace syncyte::cli
