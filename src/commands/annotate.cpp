#include "commands/annotate.hpp"

#include <cmath>
#include <numeric>

#include "commands/run/derived_run.hpp"
#include "core/text.hpp"
#include "inference/model_columns.hpp"
#include "model/derivation.hpp"
#include "optimizer/schedule.hpp"

namespace syncyte {
namespace {

void require_annotatable(const Model& base, const DataOptions& data) {
  const ModelOptions& options = base.options;
  if (!data.batch_key.empty() && base.registry.categorical[batch_column].key.empty())
    refuse(
        "The model was trained without batches, and scANVI keeps its covariates. Leave out --batch-key, or "
        "train scVI with it.");
  if (data.labels_key.empty())
    refuse("--labels-key is missing. Give the column of obs that has the known labels.");
  std::string_view obstacle;
  if (options.dispersion == Dispersion::gene_label) obstacle = "--dispersion gene-label";
  if (options.latent_distribution == LatentDistribution::logistic_normal)
    obstacle = "--latent-distribution ln";
  if (options.encode_covariates && options.batch_representation == BatchRepresentation::embedding)
    obstacle = "both --encode-covariates and a batch embedding";
  if (!obstacle.empty()) refuse("scANVI cannot start from a model with {}. Train one without.", obstacle);
}

// The category that means "no label", of the labels' own kind if it can be.
Category unlabeled_among(const std::string& name, std::span<const Category> labels) {
  const std::int32_t place = match_labels(std::array{Category(name)}, labels)[0];
  if (place >= 0) return labels[place];
  const std::optional<double> number = parse_number(name);
  if (number && std::holds_alternative<double>(labels[0])) return *number;
  if (number && std::holds_alternative<Index>(labels[0]) && std::abs(*number) < 1e15 &&
      *number == std::round(*number))
    return static_cast<Index>(*number);
  return name;
}

// The labels that cells have, then the one that means none.
CategoricalColumn choose_classes(const CellGroups& groups, const std::string& unlabeled, Reporter& reporter) {
  const std::vector<Category>& labels = groups.column.categories;
  const std::vector<Index> sizes = group_sizes(groups);
  CategoricalColumn classes{groups.column.key, {}};
  Index n_labelled = 0;
  for (std::size_t i = 0; i < labels.size(); ++i) {
    if (sizes[i] == 0 || to_text(labels[i]) == unlabeled) continue;
    classes.categories.push_back(labels[i]);
    n_labelled += sizes[i];
  }
  const std::vector<std::string> names = to_texts(classes.categories);
  const std::string key = in_quotes(classes.key);
  if (names.size() < 2) {
    refuse(
        "Column {} has {}, and scANVI needs two or more. Label cells of another class, or give another "
        "--labels-key.",
        key, names.empty() ? "no labelled cell" : "the single class " + in_quotes(names[0]));
  }
  if (std::ssize(names) > max_classes) {
    refuse("Column {} has {} classes, and the limit is {}. Give --labels-key a coarser column.", key,
           with_commas(std::ssize(names)), with_commas(max_classes));
  }

  const Index n_unlabelled = groups.codes.size() - n_labelled;
  reporter.say(fmt::format(
      "{} in {}. {} unlabelled: {} marked {}, and {} with a missing label.",
      counted(n_labelled, "cell is labelled", "cells are labelled"),
      counted(std::ssize(names), "class", "classes"), counted(n_unlabelled, "cell is", "cells are"),
      with_commas(n_unlabelled - groups.n_missing), in_quotes(unlabeled), with_commas(groups.n_missing)));
  if (const std::string hint = suggestion(unlabeled, names);
      n_unlabelled == groups.n_missing && !hint.empty())
    reporter.warn(fmt::format("No cell has the --unlabeled-category {}.{}", in_quotes(unlabeled), hint));
  add_categories(classes, std::array{unlabeled_among(unlabeled, labels)});
  return classes;
}

RunStart start_scanvi(const AnnotateRequest& request, const TrainRequest& run, const Model& base,
                      const Dataset& dataset, const DataContext& context) {
  const Cluster& cluster = context.cluster;
  CellGroups groups =
      load_groups(dataset.obs(), run.data.labels_key, "--labels-key", Missing::allowed, cluster);
  const std::string& given = request.labelling.unlabeled_category;
  CategoricalColumn classes;
  agree(cluster.world,
        [&] { classes = choose_classes(groups, given.empty() ? "Unknown" : given, context.reporter); });
  CellColumns columns =
      ModelColumns(dataset.obs(), base, run.data, {.size_factor = true, .trains = true}, cluster.world)
          .load(cluster);
  Model model = base;
  model.registry = registry_on(dataset, columns.registry);
  model = with_classes(model, classes, request.linear_classifier, run.training.seed);
  columns.registry = model.registry;

  RunStart start{std::move(columns), model, model.layout()};
  start.task = Task::classes;
  // scvi-tools' rule for a model that is trained already.
  start.default_epochs =
      std::clamp<Index>(std::llrint(static_cast<double>(scvi_epochs(dataset.n_cells())) / 3), 2, 10);
  const std::vector<std::int32_t> codes = match_labels(groups.column.categories, classes.categories);
  set_labels(start, std::move(groups), codes, request.labelling, cluster);
  return start;
}

}  // namespace

void annotate(const AnnotateRequest& request, const Cluster& cluster, Reporter& reporter) {
  const Model base = open_model(request.model, cluster.world);
  require_extensible(base, "annotate", cluster.world);
  const TrainRequest run = request_for(base, request.run, cluster.world);
  agree(cluster.world, [&] { require_annotatable(base, run.data); });
  if (base.is_scanvi())
    reporter.say("The model is scANVI already. Its scVI part is kept, and its classifier starts afresh.");
  Recipe recipe = recipe_for("annotate", request.model, base, request.labelling, cluster.world);
  recipe.options["--linear-classifier"] = fmt::format("{}", request.linear_classifier);
  recipe.start = [&](const Dataset& dataset, const DataContext& context) {
    return start_scanvi(request, run, base, dataset, context);
  };
  recipe.lay_out = lay_out_predictions_of;
  recipe.add_outputs = add_predictions;
  run_recipe(run, recipe, cluster, reporter);
}

}  // namespace syncyte
