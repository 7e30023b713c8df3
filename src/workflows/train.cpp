#include "syncyte/workflows/train.hpp"

#include "training/recipe.hpp"

namespace syncyte {

void train(const TrainRequest& request, const Cluster& cluster, Reporter& reporter) {
  const auto start = [&](const Dataset& dataset, const DataContext& /*context*/) {
    CellColumns columns = load_cell_columns(dataset, request.data, cluster);
    const Model model{.options = request.model, .registry = columns.registry, .seed = request.training.seed};
    return RunStart{std::move(columns), model, model.layout()};
  };
  run_recipe(request, {.command = "train", .start = start}, cluster, reporter);
}

}  // namespace syncyte
