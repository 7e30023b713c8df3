#include "device_engine.hpp"

namespace syncyte::cuda {

StepHeader header_for(const Pass& pass) {
  return {pass.noise, pass.kl_weight, pass.loss_scale, pass.classification_ratio};
}

DeviceEngine::DeviceEngine(const EngineSetup& setup, Index feed_blocks, const GpuOptions& options)
    : layout_(setup.layout),
      memory_(options.ranks_on_gpu),
      feed_(memory_, layout_.data, setup.cells, setup.max_block_cells, feed_blocks),
      weights_(memory_.plan<float>(layout_.n_weights)),
      statistics_(memory_.plan<float>(layout_.n_statistics)),
      sums_(memory_.plan<float>(n_sums())),
      of_pass_(memory_.plan<StepSums>(1)) {}

std::vector<std::uint8_t> DeviceEngine::frozen_rows() const {
  std::vector<std::uint8_t> frozen = layout_.frozen_rows;
  if (frozen.empty() || !keeps_matrices_by_rows()) return frozen;
  for (const Matrix& matrix : layout_.matrices) {
    for (Index i = 0; i < matrix.rows * matrix.panels(); ++i) {
      frozen[matrix.offset / panel_width + i] =
          layout_.frozen_rows[matrix.panel_row(i % matrix.panels(), i / matrix.panels()) / panel_width];
    }
  }
  return frozen;
}

void DeviceEngine::reorder_all(const float* from, float* to, bool to_rows) const {
  for (const Matrix& matrix : layout_.matrices)
    reorder(stream(), from + matrix.offset, to + matrix.offset, matrix.rows, matrix.panels(), to_rows);
}

void DeviceEngine::upload(std::span<const float> from, float* to) {
  stream().upload(from, keeps_matrices_by_rows() ? sums() : to);
  if (keeps_matrices_by_rows()) reorder_all(sums(), to, true);
  stream().synchronize();
}

void DeviceEngine::download(const float* from, Range part, std::span<float> to) {
  if (keeps_matrices_by_rows()) reorder_all(from, sums(), false);
  stream().download((keeps_matrices_by_rows() ? sums() : from) + part.begin, slice(to, part));
}

TallyJob DeviceEngine::tally_job() const {
  return {.of_pass = of_pass_.data(), .extras = sums() + n_sums() - n_extras};
}

// Only checks ask for a gradient, so it is put in order on the host, and the GPU needs no room for a second.
void DeviceEngine::download_sums(const Pass& pass) {
  stream().download(sums() + layout_.n_weights, pass.statistics);
  stream().download(sums(), pass.gradient);
  if (pass.gradient.empty() || !keeps_matrices_by_rows()) return;
  const std::vector<float> by_rows(pass.gradient.begin(), pass.gradient.end());
  for (const Matrix& matrix : layout_.matrices) {
    const Index stride = matrix.panels() * panel_width;
    for (Index i = 0; i < matrix.size(); ++i)
      pass.gradient[matrix.at(i / stride, i % stride)] = by_rows[matrix.offset + i];
  }
}

}  // namespace syncyte::cuda
