#include "model/derivation.hpp"

namespace syncyte {
namespace {

Model keeping_unused(Model model) {
  if (model.unused.empty()) model.unused = unused_tensors(model.layout(), model.seed);
  return model;
}

}  // namespace

Model with_classes(const Model& base, CategoricalColumn labels, bool linear_classifier, Index seed) {
  Model model = base;
  model.options.n_classes = model.unlabeled_code = std::ssize(labels.categories) - 1;
  model.options.linear_classifier = linear_classifier;
  model.options.classifier = {};
  model.registry.categorical[label_column] = std::move(labels);

  // The class parts come last in both buffers.
  const ParameterLayout layout = model.layout();
  std::vector<float> weights(layout.n_weights);
  std::vector<float> statistics(layout.n_statistics);
  initialize_weights(layout, seed, weights);
  initialize_statistics(layout, statistics);
  ModelOptions plain = base.options;
  plain.n_classes = 0;
  const ParameterLayout shared(plain, layout.data);
  from_tensors(shared, base.tensors, std::span(weights).first(shared.n_weights), statistics);
  model.tensors = to_tensors(layout, weights, statistics);
  return model;
}

Model with_categories(const Model& reference, const Registry& extended, Index seed) {
  const FlatModel old(reference);
  Model model = keeping_unused(reference);
  model.registry = extended;
  const ParameterLayout layout = model.layout();
  std::vector<float> weights(layout.n_weights);
  initialize_weights(layout, seed, weights);

  carry_over_weights(old.layout, old.weights, layout, weights);
  model.tensors = to_tensors(layout, weights, old.statistics);
  return model;
}

}  // namespace syncyte
