#include "network.hpp"

namespace syncyte::cpu {
namespace {

// For the layers that a block and its labelled block both pass through.
Worker in_shared_layers(Worker worker, bool is_second) {
  worker.statistics_weight = 0.5F;
  worker.is_first_block = worker.is_first_block && !is_second;
  return worker;
}

}  // namespace

Network::Network(const Capacity& capacity)
    : layout_(capacity.layout),
      n_latent_(layout_.options.n_latent),
      encoder_(capacity),
      decoder_(layout_.decoder, capacity),
      gene_heads_(capacity),
      latent_noise_(capacity.cells, n_latent_),
      scratch_(capacity.threads, n_latent_ + layout_.n_cell_features()),
      embedding_gradient_(layout_.embedding ? layout_.embedding->size() : 0) {
  if (layout_.scanvi) mixture_.emplace(*layout_.scanvi, capacity);
}

// Sets the decoder's input. Adds the KL divergence, or for scANVI ln q(z | x).
void Network::draw_latent(const Worker& worker, LossTerms& terms) {
  float* const input = scratch_.row(worker.thread);
  const Range cells = worker.cells();
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    const std::span noise(latent_noise_.row(cell), n_latent_);
    worker.pass.noise.latent(worker.block.cells[cell], noise);
    for (Index i = 0; i < n_latent_; ++i) {
      const Posterior q = encoder_.posterior(cell, i);
      input[i] = q.draw(noise[i]);
      if (mixture_) {
        terms.reconstruction -= 0.5F * (noise[i] * noise[i] + std::log(q.variance) + log_two_pi);
      } else {
        terms.kl_latent += q.kl();
      }
    }
    if (mixture_) std::copy_n(input, n_latent_, mixture_->z(cell));
    write_cell_features(worker, cell, input + n_latent_);
    decoder_.first().input().set_values(worker, cell, input);
  }
}

void Network::latent_backward(const Worker& worker) {
  const float scale = worker.pass.loss_scale;
  const float kl_scale = mixture_ ? 0 : worker.pass.kl_weight * scale;
  float* const z_gradient = scratch_.row(worker.thread);
  const Range cells = worker.cells();
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    decoder_.first().input().unpack_gradient(cell, 1, z_gradient);
    const float* const noise = latent_noise_.row(cell);
    float* const gradient = encoder_.output_gradient(cell);
    for (Index i = 0; i < n_latent_; ++i) {
      const Posterior q = encoder_.posterior(cell, i);
      if (mixture_) z_gradient[i] += mixture_->z_gradient(cell)[i];
      gradient[i] = q.mean_gradient(z_gradient[i], kl_scale);
      gradient[n_latent_ + i] = q.raw_gradient(z_gradient[i], noise[i], kl_scale);
      // Given the noise, ln q(z | x) depends on the variance alone.
      if (mixture_) gradient[n_latent_ + i] -= 0.5F * scale * q.slope / q.variance;
    }
  }
}

void Network::deliver_embedding_gradient(const Worker& worker, const Matrix& embedding) {
  const Range batches = worker.share({0, embedding.rows});
  const auto own = slice(embedding_gradient_, {batches.begin * panel_width, batches.end * panel_width});
  std::ranges::fill(own, 0);
  float* const inputs = scratch_.row(worker.thread);
  const auto add_from = [&](LayerInput& input, Index first) {
    for (Index cell = 0; cell < worker.block.size(); ++cell) {
      const Index batch = worker.code(cell, batch_column);
      if (!batches.contains(batch)) continue;
      input.unpack_gradient(cell, 1, inputs);
      for (Index i = 0; i < embedding_width; ++i)
        embedding_gradient_[batch * panel_width + i] += inputs[first + i];
    }
  };
  add_from(decoder_.first().input(), n_latent_ + layout_.data.n_continuous);
  if (layout_.options.encode_covariates) add_from(encoder_.features(), layout_.data.n_continuous);
  worker.deliver(embedding.panel_row(0, batches.begin), own.data(), std::ssize(own), Phase::hidden_layers);
}

LossTerms Network::run(const Worker& worker, bool follows_labelled) {
  const Worker shared = follows_labelled ? in_shared_layers(worker, true) : worker;
  LossTerms terms{.cells = static_cast<double>(worker.cells().size())};
  encoder_.forward(shared);
  draw_latent(worker, terms);
  if (mixture_) mixture_->run(worker, shared, terms);
  decoder_.first().forward(worker);
  decoder_.finish(worker, gene_heads_.input());
  terms.reconstruction += gene_heads_.run(worker, encoder_.sort_by_gene(worker));
  if (!worker.wants_gradient()) return terms;

  decoder_.backward(worker, gene_heads_.input());
  latent_backward(worker);
  encoder_.backward(shared);
  // No weight is read after this, so each may be updated as soon as its gradient is known.
  worker.meet(Phase::hidden_layers);

  decoder_.deliver_gradient(worker);
  if (mixture_) {
    mixture_->deliver_gradient(worker);
    mixture_->classifier().deliver_gradient(shared);
  }
  if (layout_.embedding) deliver_embedding_gradient(worker, *layout_.embedding);
  encoder_.deliver_gradient(shared);
  return terms;
}

LossTerms Network::run_labelled(const Worker& worker, Index n_cells) {
  const Worker shared = in_shared_layers(worker, false);
  ClassMixture& mixture = mixture_.value();
  const Range cells = worker.cells();
  encoder_.forward(shared);
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    for (Index i = 0; i < n_latent_; ++i) mixture.z(cell)[i] = encoder_.posterior(cell, i).mean;
  }
  const LossTerms terms = mixture.score_labels(shared, n_cells);
  if (!worker.wants_gradient()) return terms;

  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    float* const gradient = encoder_.output_gradient(cell);
    std::fill_n(std::copy_n(mixture.z_gradient(cell), n_latent_, gradient), n_latent_, 0.0F);
  }
  encoder_.backward(shared);
  if (encoder_.trains_genes()) encoder_.sort_by_gene(shared);
  worker.meet(Phase::hidden_layers);
  mixture.classifier().deliver_gradient(shared);
  encoder_.deliver_gradient(shared);
  return terms;
}

}  // namespace syncyte::cpu
