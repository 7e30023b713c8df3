#include "engine/cpu/operations/classifiers.hpp"

#include "engine/cpu/operations/cell_features.hpp"
#include "engine/cpu/operations/class_mixture.hpp"

namespace syncyte::cpu {
namespace {

// Replaces the logits of the worker's cells by the gradient of a cross-entropy, times `scale`. Returns the
// sum of minus the log probabilities of their own classes.
double turn_logits(const Worker& worker, DenseStack& stack, Index column, bool wants_own, float scale) {
  const auto n_classes = static_cast<int>(worker.layout.data.n_categories[column]);
  double sum = 0;
  for (Index cell = worker.cells().begin; cell < worker.cells().end; ++cell) {
    const std::span logits(stack.output(cell), n_classes);
    const int own = worker.code(cell, column);
    log_softmax(logits);
    sum -= logits[own];
    for (int c = 0; c < n_classes; ++c)
      logits[c] = scale * (std::exp(logits[c]) - wanted_probability(c == own, wants_own, n_classes));
  }
  return sum;
}

}  // namespace

void FeatureClassifier::forward(const Turn& turn, LossTerms& terms) {
  const Worker& worker = turn.own;
  for (Index cell = worker.cells().begin; cell < worker.cells().end; ++cell)
    write_cell_features(worker, cell, stack_.input(cell));
  stack_.forward(worker);
  terms.reconstruction += turn_logits(worker, stack_, label_column, true, worker.pass.loss_scale);
}

void Adversary::take_pass(const Worker& worker, bool wants_own) {
  Pass pass = worker.pass;
  pass.mode = Mode::training;
  if (!wants_own) pass.statistics = {};
  const Worker in_training{worker.layout, worker.weights,        worker.statistics,    worker.block,
                           pass,          worker.is_first_block, worker.is_last_block, worker.crew,
                           worker.thread, worker.clock};
  stack_.forward(in_training);
  turn_logits(worker, stack_, batch_column, wants_own, pass.loss_scale * adversary_weight(pass.kl_weight));
  stack_.backward(in_training);
}

// The first pass gives the gradient of z, and the second that of the classifier.
void Adversary::backward(const Turn& turn) {
  const Worker& worker = turn.own;
  const Range cells = worker.cells();
  worker.clock.charge(Phase::hidden_layers);
  for (Index cell = cells.begin; cell < cells.end; ++cell)
    std::copy_n(latent_.z(cell), latent_.width(), stack_.input(cell));
  take_pass(worker, false);
  for (Index cell = cells.begin; cell < cells.end; ++cell)
    add_row(stack_.input_gradient(cell), latent_.width(), latent_.side_gradient(cell));
  worker.meet(Phase::classes);
  take_pass(worker, true);
  worker.clock.charge(Phase::classes);
}

}  // namespace syncyte::cpu
