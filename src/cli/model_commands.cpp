#include "cli/model_commands.hpp"

#include "cli/data_options.hpp"
#include "cli/shared_options.hpp"
#include "commands/de.hpp"
#include "commands/doublets/doublets.hpp"
#include "commands/embed.hpp"
#include "commands/map/map.hpp"
#include "parallel/agreement.hpp"

namespace syncyte::cli {
namespace {

// The model fixes the genes, and the keys default to its own.
void add_query_options(OptionSet& set, DataOptions& data, const char* labels_help) {
  add_input_options(set, data);
  data.join = Join::outer;
  set.add("join", data.join, "KIND",
          "read a gene only if all inputs have it (inner), or wherever one has it (outer)");
  set.add_key("batch-key", data.batch_key,
              "the column of obs with each cell's batch (default: the model's, as for the other keys)");
  set.add("labels-key", data.labels_key, "COLUMN", labels_help);
  set.add("size-factor-key", data.size_factor_key, "COLUMN",
          "the column with the size factors, if the model has them");
  set.add("categorical-covariate-keys", data.categorical_covariate_keys, "A,B",
          "the columns with the model's categorical covariates, in its order");
  set.add("continuous-covariate-keys", data.continuous_covariate_keys, "A,B",
          "the columns with the model's continuous covariates, in its order");
  add_cell_options(set, data);
}

// The first of the inputs is the model.
bool parse_with_model(const Invocation& call, OptionSet& set, std::string& model,
                      std::vector<std::string>& inputs, const std::string& out) {
  if (!parse_command(call, set, &inputs, &out)) return false;
  agree(call.cluster.world, [&] {
    if (inputs.size() < 2)
      refuse("syncyte {0} needs a model and then data, and is given only {1}. Usage: syncyte {0} {2}",
             call.command.name, in_quotes(inputs[0]), call.command.usage);
  });
  model = inputs[0];
  inputs.erase(inputs.begin());
  return true;
}

bool parse_model_request(const Invocation& call, OptionSet& set, ModelRequest& request) {
  set.add("seed", request.seed, "N", "the random seed for sampling");
  add_query_options(set, request.data, "ignored, because this command does not use labels");
  add_protein_options(set, request.data);
  add_streaming_options(set, request.running);
  add_device_option(set, request.running);
  return parse_with_model(call, set, request.model, request.inputs, request.out);
}

void run_embed(const Invocation& call) {
  EmbedRequest request;
  ExpressionOptions& expression = request.expression;
  OptionSet set("embed");
  add_output_options(set, request.out, request.running, "FILE", "the h5ad file");
  set.add("minify", request.minify, "",
          "write scvi-tools' minified data: each cell's posterior in place of its counts");
  set.heading("Decoded expression");
  set.add("normalized", request.normalized, "",
          "write the normalised expression as X, as get_normalized_expression does");
  set.add("gene-list", expression.gene_list, "FILE", "decode only the genes that this file names");
  set.add("transform-batch", expression.transform_batch, "A,B",
          "decode every cell as if it were in each of these batches, and average");
  set.add_custom(
      "library-size", "X",
      "scale each cell's expression to this total, or give latent for its own library size (default 1)",
      [&expression](std::string_view option, std::string_view text) {
        expression.library_size.reset();
        if (lower_case(trim(text)) != "latent") parse(option, text, expression.library_size.emplace());
      });
  set.add("n-samples", expression.n_samples, "N",
          "posterior samples to average; 0 decodes the posterior mean");
  set.add_key("groupby", expression.groupby, "write the mean of each group of cells, by one or more columns");
  if (parse_model_request(call, set, request)) embed(request, call.cluster, call.console);
}

void run_de(const Invocation& call) {
  DeRequest request;
  DeOptions& test = request.test;
  OptionSet set("de");
  add_output_options(set, request.out, request.running, "FILE", "the CSV file");
  set.heading("Comparison");
  set.add_key("groupby", test.groupby,
              "the column of obs with each cell's group, or several columns to combine");
  set.add("group1", test.group1, "A,B", "the groups to test, each in turn (default: all)");
  set.add("group2", test.group2, "NAME", "the group to compare them with (default: all other cells)");
  set.add_key("within", test.within,
              "repeat the comparisons inside each category of this column, such as each cell type");
  set.add("mode", test.mode, "NAME",
          "whether to test for any difference (vanilla), or for one larger than --delta (change), which is "
          "totalVI's default");
  set.add("delta", test.delta, "X", "the smallest log2 fold change that counts, in change mode");
  set.add("fdr-target", test.fdr_target, "X", "the false discovery rate, in change mode");
  set.add("batch-correction", test.batch_correction, "", "decode both groups in each batch in turn");
  set.add("n-samples-overall", test.n_samples_overall, "N", "posterior samples from each group");
  set.note_names_in(request.named);
  if (parse_model_request(call, set, request)) differential_expression(request, call.cluster, call.console);
}

void add_labelling_options(OptionSet& set, LabellingOptions& labelling) {
  set.heading("Labels");
  set.add("unlabeled-category", labelling.unlabeled_category, "NAME",
          "the label of unlabelled cells; a missing label counts too (default: Unknown, or the reference's)");
  set.add("n-samples-per-label", labelling.n_samples_per_label, "N",
          "train on at most this many labelled cells of each class in an epoch");
  set.add("classification-ratio", labelling.classification_ratio, "X",
          "the weight of the classification loss");
}

bool parse_derived_run(const Invocation& call, OptionSet& set, std::string& model, TrainRequest& run,
                       const char* labels_help) {
  add_query_options(set, run.data, labels_help);
  set.add("train-cells", run.data.train_cells, "EXPR",
          "train on these cells only, and then embed every cell");
  add_training_options(set, run.training);
  set.note_names_in(run.named);
  add_streaming_options(set, run.running);
  add_engine_options(set, run.running);
  add_checkpoint_options(set, run.running);
  return parse_with_model(call, set, model, run.inputs, run.out);
}

void run_annotate(const Invocation& call) {
  AnnotateRequest request;
  OptionSet set("annotate");
  add_output_options(set, request.run.out, request.run.running, "DIR", "the folder for the results");
  add_labelling_options(set, request.labelling);
  set.add("linear-classifier", request.linear_classifier, "", "give the classifier no hidden layer");
  if (parse_derived_run(call, set, request.model, request.run, "the column with the known labels"))
    annotate(request, call.cluster, call.console);
}

void run_map(const Invocation& call) {
  MapRequest request;
  OptionSet set("map");
  add_output_options(set, request.run.out, request.run.running, "DIR", "the folder for the results");
  set.heading("Mapping");
  set.add("train-shared-categories", request.train_shared_categories, "",
          "also train the encoder on batches that the reference has, which moves the reference's cells");
  add_labelling_options(set, request.labelling);
  set.add("ignore-labels", request.ignore_labels, "", "do not train on the query's own labels");
  set.add("reference-latent", request.reference_latent, "FILE",
          "the reference's latent.h5ad, from which each cell gets a label of --labels-key, and a novelty");
  set.add("n-neighbors", request.n_neighbors, "N", "the nearest reference cells that vote on each label");
  set.add("umap", request.umap, "", "place the query on the UMAP of --reference-latent");
  add_protein_options(set, request.run.data);
  add_protein_training_options(set, request.run.training);
  if (parse_derived_run(call, set, request.model, request.run,
                        "the column with labels, in the query and in --reference-latent"))
    map_query(request, call.cluster, call.console);
}

void run_doublets(const Invocation& call) {
  DoubletsRequest request;
  DoubletOptions& solo = request.solo;
  OptionSet set("doublets");
  add_output_options(set, request.out, request.running, "DIR", "the folder for the results");
  set.add("save-classifiers", solo.save_classifiers, "",
          "also write each sample's classifier, for scvi-tools' SOLO.load");
  set.heading("Doublets");
  set.add_key("sample-key", solo.sample_key,
              "the column of obs with each cell's sample, which is one lane of droplets (default: the "
              "model's batch key, or else each input)");
  set.add("threshold", solo.threshold, "X",
          "the score above which a cell is called a doublet (default 0.8, or 0.5 as in scvi-tools with its "
          "schedule or --classifier)");
  set.add("min-sample-cells", solo.min_sample_cells, "N", "leave a sample with fewer cells unscored");
  set.add("doublet-ratio", solo.doublet_ratio, "N", "the doublets to simulate for each cell");
  set.add("classifier", solo.classifier, "MODEL",
          "score every sample with this saved SOLO model, and train none");
  set.heading("Training");
  set.add("schedule", solo.schedule, "KIND",
          "fast takes a few epochs at a high learning rate; scvi-tools stops early within 400; auto is fast, "
          "unless you set the epochs or the learning rate");
  set.add("max-epochs", solo.max_epochs, "N", "passes over a sample's cells and simulated doublets");
  set.add("lr", solo.lr, "X", "Adam's learning rate (default 0.001 in scvi-tools' schedule)");
  set.add("seed", request.seed, "N", "the random seed");
  add_query_options(set, request.data, "ignored, because this command does not use labels");
  add_streaming_options(set, request.running);
  set.add("engine", request.running.engine, "NAME", "the code that trains the classifiers; auto is cpu");
  add_device_option(set, request.running);
  add_resume_options(set, request.running);
  set.add("report", request.running.report, "", "write report.html, with the scores and each sample's rate");
  if (parse_with_model(call, set, request.model, request.inputs, request.out))
    find_doublets(request, call.cluster, call.console);
}

constexpr std::array commands_on_models{
    Command{
        "embed", "MODEL DATA... --out FILE [options]",
        "Apply a trained model: get the latent representation, labels, proteins or normalised expression",
        "  syncyte embed run new.h5ad --out latent.h5ad\n"
        "  syncyte embed run atlas.h5ad --normalized --library-size 1e4 --groupby cell_type --out means.h5ad",
        run_embed},
    Command{"annotate", "MODEL DATA... --labels-key COLUMN --out DIR [options]",
            "Train scANVI from an scVI model, and predict every cell's label",
            "  syncyte annotate run atlas.h5ad --labels-key cell_type --unlabeled-category Unknown --out "
            "labelled",
            run_annotate},
    Command{
        "map", "MODEL DATA... --out DIR [options]", "Map a query onto a reference, by scArches",
        "  syncyte map labelled donor.h5ad --out mapped\n"
        "  syncyte map run donor.h5ad --reference-latent run/latent.h5ad --labels-key cell_type --out mapped",
        run_map},
    Command{"de", "MODEL DATA... --groupby COLUMN --out FILE [options]",
            "Test for differential expression between groups of cells, with a trained model",
            "  syncyte de run atlas.h5ad --groupby cell_type --mode change --out markers.csv\n"
            "  syncyte de run atlas.h5ad --groupby disease --group1 AD --group2 normal --out ad.csv",
            run_de},
    Command{"doublets", "MODEL DATA... --out DIR [options]",
            "Score every cell as a doublet, by SOLO within each sample",
            "  syncyte doublets run atlas.h5ad --sample-key library --out doublets\n"
            "  syncyte train atlas.h5ad --obs doublets --cells \"not predicted_doublet\" --out "
            "singlets",
            run_doublets},
};

}  // namespace

std::span<const Command> model_commands() {
  return commands_on_models;
}

}  // namespace syncyte::cli
