#include "network.hpp"

namespace syncyte::cpu {
namespace {

std::vector<HiddenLayer> make_stack(const std::vector<Layer>& layers, const EngineSetup& setup) {
  std::vector<HiddenLayer> stack;
  stack.reserve(layers.size());
  for (const Layer& layer : layers) stack.emplace_back(layer, setup);
  return stack;
}

LayerInput& input_after(std::vector<HiddenLayer>& stack, std::size_t layer, LayerInput& head_input) {
  return layer + 1 < stack.size() ? stack[layer + 1].linear().input() : head_input;
}

// From the output of the first layer's linear map.
void finish_stack(const Worker& worker, std::vector<HiddenLayer>& stack, LayerInput& head_input) {
  for (std::size_t i = 0; i < stack.size(); ++i) {
    if (i > 0) stack[i].linear().forward(worker);
    stack[i].activate(worker, input_after(stack, i, head_input));
  }
}

void stack_backward(const Worker& worker, std::vector<HiddenLayer>& stack, LayerInput& head_input) {
  for (std::size_t i = stack.size(); i-- > 0;) stack[i].backward(worker, input_after(stack, i, head_input));
}

}  // namespace

Network::Network(const EngineSetup& setup)
    : layout_(setup.layout),
      n_latent_(layout_.options.n_latent),
      gene_layer_(setup),
      encoder_(make_stack(layout_.z_encoder.layers, setup)),
      latent_head_(layout_.z_encoder.head, layout_, setup.max_block_cells, setup.team.size()),
      decoder_(make_stack(layout_.decoder, setup)),
      gene_heads_(setup),
      latent_noise_(setup.max_block_cells, n_latent_),
      scratch_(setup.team.size(), n_latent_ + layout_.n_cell_features()),
      embedding_gradient_(layout_.embedding ? layout_.embedding->size() : 0) {}

void Network::write_cell_features(const Worker& worker, Index cell, float* features) const {
  const Index n_continuous = layout_.data.n_continuous;
  std::copy_n(worker.block.continuous.data() + cell * n_continuous, n_continuous, features);
  if (!layout_.embedding) return;
  std::copy_n(worker.weights + layout_.embedding->at(worker.code(cell, batch_column), 0), embedding_width,
              features + n_continuous);
}

void Network::run_encoder(const Worker& worker) {
  DenseLayer& first = encoder_[0].linear();
  float* const features = scratch_.row(worker.thread);
  const Range cells = worker.cells();
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    if (layout_.options.encode_covariates) write_cell_features(worker, cell, features);
    first.input().set_values(worker, cell, features);
  }
  first.forward(worker);
  gene_layer_.forward(worker, first.output());
  finish_stack(worker, encoder_, latent_head_.input());
  latent_head_.forward(worker);
}

Posterior Network::posterior(Index cell, Index i) {
  const float* const q = latent_head_.output().row(cell);
  return {q[i], q[n_latent_ + i], layout_.options.var_activation};
}

// Sets the decoder's input, and returns the KL divergence.
double Network::draw_latent(const Worker& worker) {
  float* const input = scratch_.row(worker.thread);
  double kl = 0;
  const Range cells = worker.cells();
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    const std::span noise(latent_noise_.row(cell), n_latent_);
    worker.pass.noise.latent(worker.block.cells[cell], noise);
    for (Index i = 0; i < n_latent_; ++i) {
      const Posterior q = posterior(cell, i);
      input[i] = q.draw(noise[i]);
      kl += q.kl();
    }
    write_cell_features(worker, cell, input + n_latent_);
    decoder_[0].linear().input().set_values(worker, cell, input);
  }
  return kl;
}

void Network::latent_backward(const Worker& worker) {
  const float kl_scale = worker.pass.kl_weight * worker.pass.loss_scale;
  float* const z_gradient = scratch_.row(worker.thread);
  const Range cells = worker.cells();
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    decoder_[0].linear().input().unpack_gradient(cell, 1, z_gradient);
    const float* const noise = latent_noise_.row(cell);
    float* const gradient = latent_head_.output_gradient().row(cell);
    for (Index i = 0; i < n_latent_; ++i) {
      const Posterior q = posterior(cell, i);
      gradient[i] = q.mean_gradient(z_gradient[i], kl_scale);
      gradient[n_latent_ + i] = q.raw_gradient(z_gradient[i], noise[i], kl_scale);
    }
  }
  latent_head_.backward(worker);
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
  add_from(decoder_[0].linear().input(), n_latent_ + layout_.data.n_continuous);
  if (layout_.options.encode_covariates) add_from(encoder_[0].linear().input(), layout_.data.n_continuous);
  worker.deliver(embedding.panel_row(0, batches.begin), own.data(), std::ssize(own), Phase::hidden_layers);
}

LossTerms Network::run(const Worker& worker) {
  LossTerms terms{.cells = static_cast<double>(worker.cells().size())};
  run_encoder(worker);
  terms.kl_latent = draw_latent(worker);
  decoder_[0].linear().forward(worker);
  finish_stack(worker, decoder_, gene_heads_.input());
  terms.reconstruction = gene_heads_.run(worker, gene_layer_.sort_by_gene(worker));
  if (!worker.wants_gradient()) return terms;

  stack_backward(worker, decoder_, gene_heads_.input());
  latent_backward(worker);
  stack_backward(worker, encoder_, latent_head_.input());
  // No weight is read after this, so each may be updated as soon as its gradient is known.
  worker.meet(Phase::hidden_layers);

  for (HiddenLayer& layer : decoder_) layer.deliver_gradient(worker);
  latent_head_.deliver_gradient(worker);
  for (HiddenLayer& layer : encoder_) layer.deliver_gradient(worker);
  if (layout_.embedding) deliver_embedding_gradient(worker, *layout_.embedding);
  gene_layer_.deliver_gradient(worker, encoder_[0].linear().output_gradient());
  return terms;
}

void Network::encode(const Worker& worker, std::span<float> means, std::span<float> variances) {
  run_encoder(worker);
  const Range cells = worker.cells();
  for (Index cell = cells.begin; cell < cells.end; ++cell) {
    for (Index i = 0; i < n_latent_; ++i) {
      const Posterior q = posterior(cell, i);
      means[cell * n_latent_ + i] = q.mean;
      variances[cell * n_latent_ + i] = q.variance;
    }
  }
}

}  // namespace syncyte::cpu
