#include "engine/cuda/operations/classifiers.hpp"

namespace syncyte::cuda {
namespace {

CrossEntropyJob entropy_job(const LayerPass& pass, const Tower& tower, Index column) {
  return {static_cast<int>(tower.place.head.matrix.columns), pass.categories.codes + column,
          pass.categories.n_codes, tower.output.values, tower.output.gradient};
}

LayerPass in_training(LayerPass pass) {
  pass.rows.is_training = true;
  return pass;
}

}  // namespace

FeatureClassifier::FeatureClassifier(DeviceMemory& memory, const op::Classify& spec, const CellInputs& inputs,
                                     Capacity capacity)
    : inputs_(inputs),
      tower_(memory, spec.classifier, spec.classifier.layers[0].linear.n_dense, capacity.rows(),
             capacity.blocks) {}

void FeatureClassifier::forward(const Turn& turn) const {
  const LayerPass& pass = turn.own;
  const Stream& stream = pass.lanes.main.stream();
  const CellFacts facts = inputs_.facts(pass);
  move_columns(stream, pass.rows.size(),
               {{facts.continuous, facts.n_continuous}, tower_.input.values, facts.n_continuous});
  tower_.forward(pass);
  CrossEntropyJob job = entropy_job(pass, tower_, label_column);
  job.losses = turn.reconstruction;
  cross_entropy(stream, pass.rows, job);
}

void FeatureClassifier::backward(const Turn& turn) const {
  map_rows_backward(turn.own.lanes.main.stream(), turn.own.rows.size(), tower_.head_map(turn.own));
  tower_.backward(turn.own);
}

Adversary::Adversary(DeviceMemory& memory, const op::OpposeBatches& spec, LatentDraw& latent,
                     Capacity capacity)
    : latent_(latent),
      n_latent_(static_cast<int>(spec.classifier.layers[0].linear.n_dense)),
      tower_(memory, spec.classifier, n_latent_, capacity.rows(), capacity.blocks) {
  latent.share_output();
}

void Adversary::forward(const Turn& turn) const {
  if (!turn.with_gradient) return;
  move_columns(turn.own.lanes.main.stream(), turn.own.rows.size(),
               {latent_.output().values, tower_.input.values, n_latent_});
  tower_.forward(in_training(turn.own));
}

void Adversary::sum_statistics(const Turn& turn) const {
  if (turn.with_gradient) tower_.stack.sum_statistics(in_training(turn.own));
}

// The first way back gives the gradient of z, and the second that of the classifier.
void Adversary::backward(const Turn& turn) const {
  const LayerPass pass = in_training(turn.own);
  const Stream& stream = pass.lanes.main.stream();
  const auto through_head = [&](bool wants_own) {
    CrossEntropyJob job = entropy_job(pass, tower_, batch_column);
    job.wants_own = wants_own;
    job.is_adversary = true;
    cross_entropy(stream, pass.rows, job);
    map_rows_backward(stream, pass.rows.size(), tower_.head_map(pass));
  };
  through_head(false);
  tower_.stack.pull_back(pass);
  map_rows_backward(stream, pass.rows.size(), tower_.first_map(pass));
  move_columns(stream, pass.rows.size(), {tower_.input.gradient, latent_.output().gradient, n_latent_, true});
  through_head(true);
  tower_.backward(pass);
}

}  // namespace syncyte::cuda
