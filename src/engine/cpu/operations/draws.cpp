#include "engine/cpu/operations/draws.hpp"

#include "engine/cpu/operations/cell_features.hpp"

namespace syncyte::cpu {

LatentDraw::LatentDraw(const op::DrawLatent& spec, GeneEncoder& encoder, const Capacity& capacity)
    : encoder_(encoder),
      width_(encoder.width()),
      n_values_(width_ + capacity.layout.n_cell_features()),
      has_standard_prior_(spec.has_standard_prior),
      noise_(capacity.cells, width_),
      values_(capacity.cells, n_values_),
      side_gradient_(capacity.cells, width_) {}

void LatentDraw::forward(const Turn& turn, LossTerms& terms) {
  const Worker& worker = turn.own;
  const Range cells = worker.cells();
  if (!turn.is_labelled()) StackRows().draw_latents(worker, width_, noise_.panel(0));
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    float* const values = values_.row(cell);
    std::fill_n(side_gradient(cell), width_, 0.0F);
    if (turn.is_labelled()) {
      for (Index i = 0; i < width_; ++i) values[i] = encoder_.posterior(cell, i).mean;
      continue;
    }
    const float* const noise = noise_.row(cell);
    for (Index i = 0; i < width_; ++i) {
      const Posterior q = encoder_.posterior(cell, i);
      values[i] = q.draw(noise[i]);
      if (has_standard_prior_) {
        terms.kl_latent += q.kl();
      } else {
        terms.reconstruction -= 0.5F * (noise[i] * noise[i] + std::log(q.variance) + log_two_pi);
      }
    }
    write_cell_features(worker, cell, values + width_);
    for (LayerInput* const next : nexts()) next->set_values(worker, cell, values);
  }
}

void LatentDraw::backward(const Turn& turn) {
  const Worker& worker = turn.own;
  const float scale = worker.pass.loss_scale;
  const float kl_scale = has_standard_prior_ ? worker.pass.kl_weight * scale : 0;
  const Range cells = worker.cells();
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    float* const gradient = encoder_.output_gradient(cell);
    float* const z_gradient = side_gradient(cell);
    if (turn.is_labelled()) {
      std::fill_n(std::copy_n(z_gradient, width_, gradient), width_, 0.0F);
      continue;
    }
    for (const LayerInput* const next : nexts()) add_row(next->gradient().row(cell), width_, z_gradient);
    const float* const noise = noise_.row(cell);
    for (Index i = 0; i < width_; ++i) {
      const Posterior q = encoder_.posterior(cell, i);
      gradient[i] = q.mean_gradient(z_gradient[i], kl_scale);
      gradient[width_ + i] = q.raw_gradient(z_gradient[i], noise[i], kl_scale);
      // Given the noise, ln q(z | x) depends on the variance alone.
      if (!has_standard_prior_) gradient[width_ + i] -= 0.5F * scale * q.slope / q.variance;
    }
  }
}

LibraryDraw::LibraryDraw(const op::DrawLibrary& spec, GeneEncoder& encoder, const LibraryPrior& prior,
                         const Capacity& capacity)
    : encoder_(encoder),
      prior_(prior),
      has_kl_weight_(spec.has_kl_weight),
      noise_(capacity.cells),
      sizes_(capacity.cells),
      log_gradients_(capacity.cells) {}

Normal LibraryDraw::prior_of(const Worker& worker, Index cell) const {
  const Index batch = worker.code(cell, batch_column);
  return {prior_.log_means[batch], prior_.log_variances[batch]};
}

void LibraryDraw::forward(const Turn& turn, LossTerms& terms) {
  const Worker& worker = turn.own;
  const Range cells = worker.cells();
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    const Posterior q = encoder_.posterior(cell, 0);
    noise_[cell] = worker.pass.noise.library(worker.block.cells[cell]);
    sizes_[cell] = std::exp(q.draw(noise_[cell]));
    (has_kl_weight_ ? terms.kl_latent : terms.kl_library) += q.kl(prior_of(worker, cell));
  }
}

void LibraryDraw::backward(const Turn& turn) {
  const Worker& worker = turn.own;
  const float kl_scale = worker.pass.loss_scale * (has_kl_weight_ ? worker.pass.kl_weight : 1);
  const Range cells = worker.cells();
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    const Posterior q = encoder_.posterior(cell, 0);
    const Normal prior = prior_of(worker, cell);
    float* const gradient = encoder_.output_gradient(cell);
    gradient[0] = q.mean_gradient(log_gradients_[cell], kl_scale, prior);
    gradient[1] = q.raw_gradient(log_gradients_[cell], noise_[cell], kl_scale, prior);
  }
}

}  // namespace syncyte::cpu
