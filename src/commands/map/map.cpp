#include "commands/map/map.hpp"

#include "commands/map/comparison.hpp"
#include "core/text.hpp"
#include "inference/model_columns.hpp"
#include "model/derivation.hpp"

namespace syncyte {
namespace {

// Says what is new in the query, and what mapping can do about it.
void report_mapping(const MapRequest& request, const Model& reference, const ModelColumns& query,
                    const ParameterLayout& layout, Reporter& reporter) {
  Index n_shared = 0;
  bool has_new_inputs = false;
  for (Index column = 0; column < layout.data.n_code_columns(); ++column) {
    const CategoricalColumn& now = query.registry().categorical[column];
    const auto added =
        std::span(now.categories).subspan(reference.registry.categorical[column].categories.size());
    const bool is_input = std::ranges::count(layout.one_hots, column, &OneHot::column) > 0;
    n_shared += is_input ? query.n_shared(column) : 0;
    has_new_inputs = has_new_inputs || (is_input && !added.empty());
    if (added.empty()) continue;
    // Those within the query have had their warning.
    if (query.n_shared(column) + std::ssize(added) < std::ssize(now.categories))
      warn_of_lookalikes(now.categories, now.key, reporter);
    reporter.say(fmt::format("Column {} has {}: {}.", in_quotes(now.key),
                             counted(std::ssize(added), "new category", "new categories"),
                             list_names(to_texts(added))));
  }
  if (!reference.options.encode_covariates) {
    reporter.warn(
        "The reference does not encode covariates, so mapping cannot move the latent: only the decoder "
        "learns the query. "
        "To correct a query's batches, train the reference with --preset reference.");
  } else if (request.train_shared_categories && n_shared > 0) {
    reporter.warn(fmt::format(
        "The query shares {} with the reference, whose cells in them move with --train-shared-categories.",
        counted(n_shared, "category", "categories")));
  } else if (layout.embedding && !has_new_inputs) {
    reporter.warn(
        "scArches does not train a batch embedding, so mapping cannot move the latent. Train the reference "
        "with --preset reference, and one-hot batches.");
  } else if (!has_new_inputs) {
    reporter.warn(
        "The query has no batch or category that the reference lacks, so mapping cannot move the latent. "
        "If its batches are new, give them new names, or name their column with --batch-key.");
  }
}

// Those of the query's labels that are the reference's classes.
void use_query_labels(const MapRequest& request, const std::string& key, const Obs& obs, RunStart& start,
                      const DataContext& context) {
  const bool is_required = !request.run.data.labels_key.empty() && request.reference_latent.empty();
  if (request.ignore_labels || (!has_key(obs, key) && !is_required)) {
    return context.reporter.say(
        request.ignore_labels
            ? "The query's labels are ignored."
            : fmt::format("The query has no column {}, so all its cells are unlabelled.", in_quotes(key)));
  }
  CellGroups groups = load_groups(obs, key, "--labels-key", Missing::allowed, context.cluster);
  const Model& model = start.model;
  const std::vector<Category>& labels = groups.column.categories;
  const std::vector<Index> sizes = group_sizes(groups);
  const std::vector<std::int32_t> codes =
      match_labels(labels, model.registry.categorical[label_column].categories);
  std::vector<std::string> foreign;
  Index n_labelled = 0;
  for (std::size_t i = 0; i < labels.size(); ++i) {
    if (codes[i] < 0 && sizes[i] > 0 && to_text(labels[i]) != request.labelling.unlabeled_category)
      foreign.push_back(to_text(labels[i]));
    if (codes[i] >= 0 && codes[i] != model.unlabeled_code) n_labelled += sizes[i];
  }
  context.reporter.say(
      fmt::format("{} a label in column {}, and train on it. {} unlabelled, {} of them with a missing label.",
                  counted(n_labelled, "cell has", "cells have"), in_quotes(key),
                  counted(obs.rows() - n_labelled, "cell is", "cells are"), with_commas(groups.n_missing)));
  if (!foreign.empty())
    context.reporter.warn(
        fmt::format("Mapping cannot add classes, so cells with these labels count as unlabelled: {}.",
                    list_names(foreign)));
  if (n_labelled == 0) return;
  start.model.registry.categorical[label_column].key = start.columns.registry.categorical[label_column].key =
      key;
  set_labels(start, std::move(groups), codes, request.labelling, context.cluster);
}

RunStart start_mapping(const MapRequest& request, const TrainRequest& run, const Model& reference,
                       const Dataset& dataset, const DataContext& context) {
  const ModelColumns query(dataset.obs(), reference, run.data,
                           {.size_factor = true, .trains = true, .adds_categories = true},
                           context.cluster.world);
  CellColumns columns = query.load(context.cluster);
  columns.load_proteins(dataset, reference.options.totalvi.override_missing_proteins, context.cluster);
  const Model model = with_categories(reference, registry_on(dataset, columns.registry), run.training.seed);
  columns.registry.n_cells = dataset.n_cells();
  RunStart start = start_from(model, std::move(columns), run.training);
  start.mode = Mode::evaluation;
  start.first_new_batch = reference.registry.shape().n_categories[batch_column];
  start.task = Task::mapping;
  freeze_for_mapping(start.layout, reference.registry.shape(), request.train_shared_categories);
  report_mapping(request, reference, query, start.layout, context.reporter);
  if (std::ranges::count(start.layout.frozen_rows, 0) == 0) start.default_epochs = 1;
  if (model.is_scanvi()) use_query_labels(request, run.data.labels_key, dataset.obs(), start, context);
  return start;
}

}  // namespace

void map_query(const MapRequest& request, const Cluster& cluster, Reporter& reporter) {
  const Model reference = open_model(request.model, cluster.world);
  require_extensible(reference, "map", cluster.world);
  const TrainRequest run = request_for(reference, request.run, cluster.world);
  Recipe recipe = recipe_for("map", request.model, reference, request.labelling, cluster.world);
  recipe.options["--ignore-labels"] = fmt::format("{}", request.ignore_labels);
  recipe.options["--train-shared-categories"] = fmt::format("{}", request.train_shared_categories);
  std::optional<ReferenceComparison> comparison;
  agree(cluster.world, [&] {
    if (reference.is_scanvi() && reference.options.latent_distribution == LatentDistribution::logistic_normal)
      refuse(
          "A scANVI reference with a logistic-normal latent cannot be mapped onto. Use syncyte embed, or "
          "train one with a normal latent.");
    if (request.reference_latent.empty()) return;
    comparison.emplace(request, run.data.labels_key, reference, *recipe.watch, reporter);
  });
  if (!comparison && !reference.is_scanvi() && !request.run.data.labels_key.empty() &&
      reference.options.dispersion != Dispersion::gene_label)
    reporter.warn(
        "Only a scANVI reference has a classifier. To transfer the labels of --labels-key, give "
        "--reference-latent too.");

  recipe.start = [&](const Dataset& dataset, const DataContext& context) {
    RunStart start = start_mapping(request, run, reference, dataset, context);
    start.of_results["--reference-latent"] = "not given";
    if (comparison) comparison->take_reference(context, start.of_results);
    return start;
  };
  recipe.lay_out = [&](const Hdf5Node& root, const RunStart& start, Reporter& /*reporter*/) {
    if (reference.is_scanvi()) lay_out_predictions_of(root, start, reporter);
    if (comparison) comparison->lay_out(root, start.model.registry.n_cells, reporter);
  };
  recipe.add_outputs = [&](const RunOutput& output) {
    if (reference.is_scanvi()) add_predictions(output);
    if (comparison) comparison->add_to(output);
  };
  run_recipe(run, recipe, cluster, reporter);
}

}  // namespace syncyte
