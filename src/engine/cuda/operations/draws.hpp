#pragma once

#include "engine/cuda/operations/gene_encoder.hpp"

namespace syncyte::cuda {

// op::DrawLatent. One kernel takes a row through the encoder's head, the draw, and the first map of a stack
// that follows.
class LatentDraw final : public Feeder {
 public:
  // In place of the standard normal.
  class Prior {
   public:
    virtual ~Prior() = default;
    // Adds the gradients of its inputs to that of z, and takes the sum back through the encoder's head.
    virtual void finish_backward(const LayerPass& all, const LatentJob& latent) const = 0;
  };

  // `encoded` has the labelled blocks too.
  LatentDraw(DeviceMemory& memory, const GeneEncoder& encoder, const CellInputs& inputs, Index n_features,
             Capacity encoded, Capacity drawn);

  void feed(const Stack& next) { next_ = &next; }
  // In place of that, any number of steps may add to the gradient of output(), which then starts at zero.
  void share_output() { is_shared_ = true; }
  int n_values() const { return n_values_; }
  void set_prior(const Prior& prior) { prior_ = &prior; }
  LatentJob job(const LayerPass& pass) const;
  Signal output() const override { return values_; }

  void forward(const Turn& turn) const override;
  void add_terms(TallyJob& job) const override { job.kl = kl_.data(); }
  void backward(const Turn& turn) const override;

  // After the encoder's forward pass: waits for the first cells' means and variances.
  void download_posteriors(const LayerPass& pass, std::span<float> means, std::span<float> variances);

 private:
  const GeneEncoder& encoder_;
  const CellInputs& inputs_;
  int width_;
  int n_values_;  // z, then the features
  const Stack* next_ = nullptr;
  bool is_shared_ = false;
  const Prior* prior_ = nullptr;
  DeviceSignal values_;
  DeviceArray<float> kl_, posteriors_;
  std::vector<float> downloaded_;
};

// op::DrawLibrary
class LibraryDraw final : public Step {
 public:
  LibraryDraw(DeviceMemory& memory, const op::DrawLibrary& spec, const GeneEncoder& encoder,
              const CellInputs& inputs, const LibraryPrior& prior, Capacity capacity);

  // By row. The second is to be filled before `backward`, with the gradients of the sizes' logarithms.
  const float* sizes() const { return sizes_.data(); }
  float* log_gradients() const { return log_gradients_.data(); }

  void forward(const Turn& turn) const override;
  void add_terms(TallyJob& job) const override;
  void backward(const Turn& turn) const override;

 private:
  LibraryJob job(const LayerPass& pass) const;

  const GeneEncoder& encoder_;
  const CellInputs& inputs_;
  bool has_kl_weight_;
  DeviceArray<float> prior_means_, prior_variances_, sizes_, log_gradients_, kl_;
};

}  // namespace syncyte::cuda
