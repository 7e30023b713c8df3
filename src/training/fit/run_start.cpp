#include "training/fit/run_start.hpp"

namespace syncyte {

RunStart start_from(Model model, CellColumns columns, const TrainingOptions& options) {
  const DataShape shape = model.registry.shape();
  ModelOptions trained = model.options;
  trained.has_adversary = shape.n_proteins > 0 && shape.n_categories[batch_column] > 1 &&
                          options.adversarial_classifier.value_or(columns.proteins.has_gaps());
  return {std::move(columns), std::move(model), {trained, shape}};
}

}  // namespace syncyte
