#include "commands/train.hpp"

#include "commands/run/derived_run.hpp"
#include "core/text.hpp"
#include "inference/model_columns.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

// Refuses a model that `train` cannot go on from, and options that would make another of it.
void require_continuable(const TrainRequest& request, const Model& base) {
  if (base.is_scanvi()) {
    refuse(
        "--init-from: {} is a scANVI model, and train is for scVI. To go on from it, use syncyte annotate.",
        printable(request.init_from));
  }
  const DataOptions& data = request.data;
  if (data.chooses_genes())
    refuse("With --init-from, the genes are the model's. Leave out the options that choose genes.");
  if (!data.batch_key.empty() && base.registry.categorical[batch_column].key.empty())
    refuse("The model of --init-from was trained without batches. Leave out --batch-key, or --init-from.");
  if (request.model.totalvi != TotalviOptions() && request.model.totalvi != base.options.totalvi)
    refuse(
        "With --init-from, totalVI's options are the model's. Leave out the model's options, or "
        "--init-from.");
  Identity usual = identify_model(defaults_of(request.model.kind));
  usual["--model"] = name_of(ModelKind::scvi);
  const Identity own = identify_model(base.options);
  for (const auto& [option, value] : identify_model(request.model)) {
    const bool is_given = value != usual.at(option) || request.named.contains(option.substr(2));
    if (is_given && own.contains(option) && value != own.at(option)) {
      refuse("{} is {}, and the model of --init-from has {}. Leave out the model's options, or --init-from.",
             option, value, own.at(option));
    }
  }
}

void require_some_protein(const Dataset& dataset, const ProteinRegistry& proteins) {
  if (proteins.size() > 0 && std::ranges::count(proteins.measured, 1) == 0)
    refuse("{}: no cell has a count of any protein. Check where the proteins are, or leave out --model.",
           dataset.inputs().name());
}

void train_further(const TrainRequest& request, const Cluster& cluster, Reporter& reporter) {
  const Model base = open_model(request.init_from, cluster.world);
  agree(cluster.world, [&] { require_continuable(request, base); });
  TrainRequest run = request_for(base, request, cluster.world);
  // The seed decides the split, and the cells that the model has trained on should not now validate it.
  if (run.training.seed == 0 && !run.named.contains("seed")) run.training.seed = base.seed;
  Recipe recipe = recipe_for("train", request.init_from, base, cluster.world);
  recipe.start = [&](const Dataset& dataset, const DataContext& /*context*/) {
    const ModelColumns known(dataset.obs(), base, run.data, {.size_factor = true, .trains = true},
                             cluster.world);
    known.require_known_panels(dataset, cluster.world);
    CellColumns columns = known.load(cluster);
    columns.load_proteins(dataset, base.options.totalvi.override_missing_proteins, cluster);
    Model model = base;
    model.registry = columns.registry = registry_on(dataset, columns.registry);
    RunStart start = start_from(std::move(model), std::move(columns), run.training);
    start.first_new_batch = start.layout.data.n_categories[batch_column];
    return start;
  };
  run_recipe(run, recipe, cluster, reporter);
}

}  // namespace

void train(const TrainRequest& request, const Cluster& cluster, Reporter& reporter) {
  if (!request.init_from.empty()) return train_further(request, cluster, reporter);
  train_anew(request, nullptr, cluster, reporter);
}

void train_anew(const TrainRequest& request, const HeldPart* part, const Cluster& cluster,
                Reporter& reporter) {
  const auto start = [&](const Dataset& dataset, const DataContext& /*context*/) {
    CellColumns columns = load_cell_columns(dataset, request.data, cluster);
    columns.load_proteins(dataset, request.model.totalvi.override_missing_proteins, cluster);
    agree(cluster.world, [&] { require_some_protein(dataset, columns.registry.proteins); });
    Model model{.options = request.model, .registry = columns.registry, .seed = request.training.seed};
    return start_from(std::move(model), std::move(columns), request.training);
  };
  run_recipe(request, {.command = "train", .start = start, .part = part}, cluster, reporter);
}

}  // namespace syncyte
