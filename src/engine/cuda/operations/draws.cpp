#include "engine/cuda/operations/draws.hpp"

namespace syncyte::cuda {

LatentDraw::LatentDraw(DeviceMemory& memory, const GeneEncoder& encoder, const CellInputs& inputs,
                       Index n_features, Capacity encoded, Capacity drawn)
    : encoder_(encoder),
      inputs_(inputs),
      width_(static_cast<int>(encoder.spec().width())),
      n_values_(width_ + static_cast<int>(n_features)),
      values_(memory, drawn.rows(), n_values_),
      kl_(memory.plan<float>(encoded.rows())),
      posteriors_(memory.plan<float>(2 * encoded.rows() * width_)) {}

LatentJob LatentDraw::job(const LayerPass& pass) const {
  return {width_,
          encoder_.spec().activation,
          encoder_.head_map(pass),
          next_ != nullptr
              ? next_->first_map(pass, values_)
              : SmallMap{.inputs = n_values_, .in = values_.values, .in_gradient = values_.gradient},
          inputs_.facts(pass),
          kl_.data()};
}

void LatentDraw::forward(const Turn& turn) const {
  cross_latent(turn.all.lanes.main.stream(), turn.all.rows, job(turn.all));
  if (is_shared_ && turn.with_gradient)
    turn.own.lanes.main.stream().zero(values_.gradient.array.data(),
                                      Index{turn.own.rows.size()} * values_.gradient.stride);
}

void LatentDraw::backward(const Turn& turn) const {
  if (prior_ != nullptr) {
    prior_->finish_backward(turn.all, job(turn.all));
  } else {
    cross_latent_backward(turn.own.lanes.main.stream(), turn.own.rows, job(turn.own));
  }
  if (inputs_.has_embedding()) inputs_.add_embedding_gradient(turn.own, values_.gradient, width_);
}

void LatentDraw::download_posteriors(const LayerPass& pass, std::span<float> means,
                                     std::span<float> variances) {
  const Stream& stream = pass.lanes.main.stream();
  write_posteriors(stream, static_cast<int>(std::ssize(means)) / width_, job(pass), posteriors_.data());
  downloaded_.resize(2 * means.size());
  stream.download(posteriors_.data(), std::span(downloaded_));
  std::ranges::copy(std::span(downloaded_).first(means.size()), means.begin());
  std::ranges::copy(std::span(downloaded_).last(means.size()), variances.begin());
}

LibraryDraw::LibraryDraw(DeviceMemory& memory, const op::DrawLibrary& spec, const GeneEncoder& encoder,
                         const CellInputs& inputs, const LibraryPrior& prior, Capacity capacity)
    : encoder_(encoder),
      inputs_(inputs),
      has_kl_weight_(spec.has_kl_weight),
      prior_means_(memory.plan_copy<float>(prior.log_means)),
      prior_variances_(memory.plan_copy<float>(prior.log_variances)),
      sizes_(memory.plan<float>(capacity.rows())),
      log_gradients_(memory.plan<float>(capacity.rows())),
      kl_(memory.plan<float>(capacity.rows())) {}

LibraryJob LibraryDraw::job(const LayerPass& pass) const {
  return {.activation = encoder_.spec().activation,
          .head = encoder_.head_map(pass),
          .facts = inputs_.facts(pass),
          .prior_means = prior_means_.data(),
          .prior_variances = prior_variances_.data(),
          .has_kl_weight = has_kl_weight_,
          .observed = inputs_.scales(),
          .sizes = sizes_.data(),
          .kl = kl_.data(),
          .log_gradients = log_gradients_.data()};
}

void LibraryDraw::forward(const Turn& turn) const {
  draw_library(turn.own.lanes.main.stream(), turn.own.rows, job(turn.own));
}

void LibraryDraw::add_terms(TallyJob& job) const {
  job.library_kl = kl_.data();
  job.library_has_kl_weight = has_kl_weight_;
}

void LibraryDraw::backward(const Turn& turn) const {
  draw_library_backward(turn.own.lanes.main.stream(), turn.own.rows, job(turn.own));
}

}  // namespace syncyte::cuda
