#include "training/fit/run_start.hpp"

namespace syncyte {

ParameterLayout layout_to_train(const Model& model, const CellColumns& columns,
                                const TrainingOptions& options) {
  const DataShape shape = model.registry.shape();
  ModelOptions trained = model.options;
  trained.has_adversary = shape.n_proteins > 0 && shape.n_categories[batch_column] > 1 &&
                          options.adversarial_classifier.value_or(columns.proteins.has_gaps());
  return {trained, shape};
}

}  // namespace syncyte
