#include "engine/cpu/operations/cell_features.hpp"

namespace syncyte::cpu {

void write_cell_features(const Worker& worker, Index cell, float* features) {
  const NetworkPlan& plan = worker.layout;
  const Index n_continuous = plan.data.n_continuous;
  std::copy_n(worker.block.continuous.data() + cell * n_continuous, n_continuous, features);
  if (!plan.embedding) return;
  std::copy_n(worker.weights + plan.embedding->at(worker.code(cell, batch_column), 0), embedding_width,
              features + n_continuous);
}

EmbeddingGradient::EmbeddingGradient(const Matrix& embedding)
    : embedding_(embedding), sums_(embedding.size()) {}

// They are summed in the order of the backward pass.
void EmbeddingGradient::add_user(LayerInput& input, Index first_feature) {
  users_.insert(users_.begin(), {&input, first_feature});
}

void EmbeddingGradient::deliver(const Worker& worker) {
  const Range batches = worker.share({0, embedding_.rows});
  const auto own = slice(sums_, {batches.begin * panel_width, batches.end * panel_width});
  std::ranges::fill(own, 0);
  for (const User& user : users_) {
    const Index first = user.first_feature + worker.layout.data.n_continuous;
    for (Index cell = 0; cell < worker.block.size(); ++cell) {
      const Index batch = worker.code(cell, batch_column);
      if (!batches.contains(batch)) continue;
      const float* const inputs = user.input->gradient().row(cell);
      for (Index i = 0; i < embedding_width; ++i) sums_[batch * panel_width + i] += inputs[first + i];
    }
  }
  worker.deliver(embedding_.panel_row(0, batches.begin), own.data(), std::ssize(own), Phase::hidden_layers);
}

}  // namespace syncyte::cpu
