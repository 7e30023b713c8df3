#include "engine/cpu/operations/class_mixture.hpp"

#include <cmath>
#include <numeric>
#include <utility>

#include "engine/cpu/kernels/links.hpp"
#include "engine/latent_terms.hpp"

namespace syncyte::cpu {

void log_softmax(std::span<float> row) {
  const float largest = std::ranges::max(row);
  float total = 0;
  for (const float logit : row) total += std::exp(logit - largest);
  const float log_total = std::log(total);
  for (float& logit : row) logit = logit - largest - log_total;
}

ClassMixture::ClassMixture(const ClassParts& parts, LatentDraw& latent, const Capacity& capacity)
    : latent_(latent),
      n_latent_(latent.width()),
      n_classes_(parts.classifier.head.matrix.columns),
      classes_(capacity.cells * n_classes_),
      classifier_(parts.classifier, capacity),
      u_encoder_(parts.u_encoder, capacity, {classes_}),
      z_decoder_(parts.z_decoder, capacity, {classes_}),
      u_noise_(capacity.cells * n_classes_, n_latent_),
      u_divergence_(capacity.cells * n_classes_),
      probability_(u_divergence_.size()),
      loss_(u_divergence_.size()),
      direct_gradient_(capacity.cells, n_latent_),
      scratch_(capacity.threads, n_classes_ * n_latent_) {}

// Leaves the logarithms of the probabilities in the classifier's output.
void ClassMixture::choose_classes(const Worker& worker, Index cell) {
  const std::span logits(classifier_.output(cell), n_classes_);
  log_softmax(logits);
  const Index n = worker.classes_per_cell();
  std::int32_t* const classes = &classes_[cell * n];
  float* const probabilities = &probability_[cell * n];
  if (n == n_classes_) {
    std::iota(classes, classes + n, 0);
    for (Index c = 0; c < n; ++c) probabilities[c] = std::exp(logits[c]);
    return;
  }
  // The probabilities of the classes not yet chosen; -1 for the others.
  const std::span left(scratch_.row(worker.thread), n_classes_);
  std::ranges::copy(logits, left.begin());
  exp_each(left.data(), n_classes_);
  for (Index i = 0; i + 1 < n; ++i) {
    const auto likeliest = std::ranges::max_element(left);
    classes[i] = static_cast<std::int32_t>(likeliest - left.begin());
    probabilities[i] = std::exchange(*likeliest, -1.0F);
  }
  float rest = 0;
  for (const float p : left) rest += std::max(p, 0.0F);
  probabilities[n - 1] = rest;
  rest *= worker.pass.noise.class_draw(worker.block.cells[cell]);
  for (std::int32_t c = 0; c < n_classes_; ++c) {
    if (left[c] < 0) continue;
    classes[n - 1] = c;
    rest -= left[c];
    if (rest <= 0) break;
  }
}

// exp(sign * x) of the second half of a stack's outputs, for all a cell's classes side by side.
float* ClassMixture::exponentials(const Worker& worker, DenseStack& stack, Index cell, float sign) {
  float* const values = scratch_.row(worker.thread);
  const Index n = worker.classes_per_cell();
  for (Index c = 0; c < n; ++c) {
    const float* const raw = stack.output(cell * n + c) + n_latent_;
    for (Index i = 0; i < n_latent_; ++i) values[c * n_latent_ + i] = sign * raw[i];
  }
  exp_each(values, n * n_latent_);
  return values;
}

// Leaves the means, then the variances less their floor, in the encoder's output.
void ClassMixture::draw_u(const Worker& worker, Index cell) {
  float* const variances = exponentials(worker, u_encoder_, cell, 1);
  const Index n = worker.classes_per_cell();
  for (Index c = 0; c < n; ++c) {
    const Index row = cell * n + c;
    float* const q = u_encoder_.output(row);
    float* const u = z_decoder_.input(row);
    const float* const noise = u_noise_.row(row);
    float* const variance = variances + c * n_latent_;
#pragma omp simd
    for (Index i = 0; i < n_latent_; ++i) {
      q[n_latent_ + i] = variance[i];
      variance[i] += variance_floor;
      u[i] = q[i] + std::sqrt(variance[i]) * noise[i];
    }
  }
  log_each(variances, n * n_latent_);
  for (Index c = 0; c < n; ++c) {
    const float* const q = u_encoder_.output(cell * n + c);
    const float* const log_variance = variances + c * n_latent_;
    float divergence = 0;
#pragma omp simd reduction(+ : divergence)
    for (Index i = 0; i < n_latent_; ++i)
      divergence += 0.5F * (q[i] * q[i] + (q[n_latent_ + i] + variance_floor) - 1 - log_variance[i]);
    u_divergence_[cell * n + c] = divergence;
  }
}

// Replaces the outputs of the classifier and the decoder by their gradients.
void ClassMixture::score_cell(const Worker& worker, Index cell, LossTerms& terms) {
  const std::span logits(classifier_.output(cell), n_classes_);
  const Index n = worker.classes_per_cell();
  const float log_classes = std::log(static_cast<float>(n_classes_));
  const float* const own_z = latent_.z(cell);
  float* const direct = direct_gradient_.row(cell);
  std::fill_n(direct, n_latent_, 0.0F);
  const float* const precisions = exponentials(worker, z_decoder_, cell, -1);
  double expected = 0;
  double total = 0;
  for (Index c = 0; c < n; ++c) {
    const Index row = cell * n + c;
    const float p = probability_[row];
    const float weight = worker.pass.loss_scale * p;
    float* const prior = z_decoder_.output(row);
    float surprise = 0;
#pragma omp simd reduction(+ : surprise)
    for (Index i = 0; i < n_latent_; ++i) {
      const float offset = own_z[i] - prior[i];
      const float pull = offset * precisions[c * n_latent_ + i];
      surprise += 0.5F * (offset * pull + prior[n_latent_ + i] + log_two_pi);
      direct[i] += weight * pull;
      prior[i] = -weight * pull;
      prior[n_latent_ + i] = 0.5F * weight * (1 - offset * pull);
    }
    const float divergence = u_divergence_[row] + logits[classes_[row]] + log_classes;
    terms.reconstruction += p * surprise;
    terms.kl_latent += p * divergence;
    loss_[row] = surprise + worker.pass.kl_weight * divergence;
    expected += double{p} * loss_[row];
    total += p;
  }
  // A logit's gradient is its probability times how far its class's loss lies above the expected one.
  std::ranges::fill(logits, 0);
  for (Index row = cell * n; row < (cell + 1) * n; ++row) {
    logits[classes_[row]] =
        worker.pass.loss_scale * probability_[row] * static_cast<float>(loss_[row] - expected / total);
  }
}

void ClassMixture::u_backward(const Worker& worker, Index row) {
  const float kl_scale = worker.pass.loss_scale * worker.pass.kl_weight * probability_[row];
  const float* const u_gradient = z_decoder_.input_gradient(row);
  const float* const noise = u_noise_.row(row);
  float* const mean = u_encoder_.output(row);
  float* const spread = mean + n_latent_;
#pragma omp simd
  for (Index i = 0; i < n_latent_; ++i) {
    const float variance = spread[i] + variance_floor;
    mean[i] = u_gradient[i] + kl_scale * mean[i];
    spread[i] *= 0.5F * (u_gradient[i] * noise[i] / std::sqrt(variance) + kl_scale * (1 - 1 / variance));
  }
}

void ClassMixture::forward(const Turn& turn, LossTerms& terms) {
  const Worker& worker = turn.own;
  worker.clock.charge(Phase::hidden_layers);
  const Range cells = worker.cells();
  for (Index cell = cells.begin; cell < cells.end; ++cell)
    std::copy_n(latent_.z(cell), n_latent_, classifier_.input(cell));
  classifier_.forward(turn.shared);
  if (turn.is_labelled()) return score_labels(turn.shared, turn.stands_for, terms);

  const Index n = worker.classes_per_cell();
  for (Index cell = cells.begin; cell < cells.end; ++cell) choose_classes(worker, cell);
  for (Index row = cells.begin * n; row < cells.end * n; ++row)
    std::copy_n(latent_.z(row / n), n_latent_, u_encoder_.input(row));
  u_encoder_.forward(worker);
  StackRows{classes_}.draw_latents(worker, n_latent_, u_noise_.panel(0, 0));
  for (Index cell = cells.begin; cell < cells.end; ++cell) draw_u(worker, cell);
  z_decoder_.forward(worker);
  for (Index cell = cells.begin; cell < cells.end; ++cell) score_cell(worker, cell, terms);
}

void ClassMixture::backward(const Turn& turn) {
  const Worker& worker = turn.own;
  const Range cells = worker.cells();
  const Index n = worker.classes_per_cell();
  if (!turn.is_labelled()) {
    z_decoder_.backward(worker);
    for (Index row = cells.begin * n; row < cells.end * n; ++row) u_backward(worker, row);
    u_encoder_.backward(worker);
  }
  classifier_.backward(turn.shared);
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    float* const total = latent_.side_gradient(cell);
    std::copy_n(classifier_.input_gradient(cell), n_latent_, total);
    if (turn.is_labelled()) continue;
    add_row(direct_gradient_.row(cell), n_latent_, total);
    for (Index c = 0; c < n; ++c) add_row(u_encoder_.input_gradient(cell * n + c), n_latent_, total);
  }
  worker.clock.charge(Phase::classes);
}

// Replaces the classifier's output by its gradient.
void ClassMixture::score_labels(const Worker& shared, Index n_cells, LossTerms& terms) {
  const double weight = static_cast<double>(n_cells) / static_cast<double>(shared.block.size());
  const float scale = static_cast<float>(weight) * shared.pass.classification_ratio * shared.pass.loss_scale;
  const Range cells = shared.cells();
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    const std::span logits(classifier_.output(cell), n_classes_);
    const Index label = shared.code(cell, label_column);
    log_softmax(logits);
    const bool is_correct = std::ranges::max_element(logits) - logits.begin() == label;
    terms +=
        {.classified = weight, .classification = -weight * logits[label], .correct = is_correct ? weight : 0};
    for (float& logit : logits) logit = scale * std::exp(logit);
    logits[label] -= scale;
  }
}

void ClassMixture::deliver_gradient(const Turn& turn) {
  classifier_.deliver_gradient(turn.shared);
  if (turn.is_labelled()) return;
  u_encoder_.deliver_gradient(turn.own);
  z_decoder_.deliver_gradient(turn.own);
}

}  // namespace syncyte::cpu
