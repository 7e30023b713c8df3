#include "engine/cuda/device_engine.hpp"

namespace syncyte::cuda {

StepHeader header_for(const Pass& pass) {
  return {pass.noise, pass.kl_weight, pass.loss_scale, pass.classification_ratio};
}

DeviceEngine::DeviceEngine(const EngineSetup& setup, std::optional<WeightOrder> order, Index feed_blocks,
                           const GpuOptions& options)
    : layout_(setup.layout),
      order_(std::move(order)),
      memory_(options.ranks_on_gpu),
      feed_(memory_, layout_.data, setup.cells, setup.max_block_cells, feed_blocks),
      weights_(memory_.plan<float>(n_weights())),
      statistics_(memory_.plan<float>(layout_.n_statistics)),
      sums_(memory_.plan<float>(n_sums())),
      of_pass_(memory_.plan<StepSums>(1)) {}

std::vector<std::uint8_t> DeviceEngine::frozen_rows() const {
  if (layout_.frozen_rows.empty() || !order_) return layout_.frozen_rows;
  std::vector<std::uint8_t> frozen(n_weights() / panel_width);
  order_->for_each_line([&](Index on_host, Index here) {
    frozen[here / panel_width] = layout_.frozen_rows[on_host / panel_width];
  });
  return frozen;
}

Index DeviceEngine::first_adversary_weight() const {
  const std::optional<Matrix> matrix = layout_.first_adversary_matrix();
  if (!matrix) return n_weights();
  return order_ ? order_->place_of(*matrix) : matrix->offset;
}

void DeviceEngine::upload(std::span<const float> from, float* to) {
  stream().upload(from, order_ ? sums() : to);
  if (!order_) return;
  stream().zero(to, n_weights());
  for (const MatrixOrder& matrix : order_->matrices()) reorder(stream(), sums(), to, matrix, true);
  stream().synchronize();
}

void DeviceEngine::download(const float* from, Range part, std::span<float> to) {
  if (order_) {
    for (const MatrixOrder& matrix : order_->matrices()) reorder(stream(), from, sums(), matrix, false);
  }
  stream().download((order_ ? sums() : from) + part.begin, slice(to, part));
}

TallyJob DeviceEngine::tally_job() const {
  return {.of_pass = of_pass_.data(), .extras = sums() + n_sums() - n_extras};
}

// Only checks ask for a gradient, so it is put in order on the host, and the GPU needs no room for a second.
void DeviceEngine::download_sums(const Pass& pass) {
  stream().download(sums() + n_weights(), pass.statistics);
  if (pass.gradient.empty() || !order_) return stream().download(sums(), pass.gradient);
  std::vector<float> by_rows(n_weights());
  stream().download(sums(), std::span(by_rows));
  order_->for_each_line(
      [&](Index on_host, Index here) { std::copy_n(&by_rows[here], panel_width, &pass.gradient[on_host]); });
}

}  // namespace syncyte::cuda
