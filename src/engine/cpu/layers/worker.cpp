#include "engine/cpu/layers/worker.hpp"

#include <algorithm>

namespace syncyte::cpu {

void Worker::deliver(Index offset, const float* gradient, Index size, Phase phase) const {
  float* const total = pass.gradient.data() + offset;
  if (is_first_block) {
    std::copy_n(gradient, size, total);
  } else {
    add_row(gradient, size, total);
  }
  complete(offset, total, size, phase);
}

Worker::Destination Worker::destination(Index offset, float* scratch) const {
  float* const total = pass.gradient.data() + offset;
  if (!is_last_block || pass.update == nullptr) return {total, !is_first_block, {{total}}};
  const Index moment = offset - pass.update->first_owned;
  const float* const first = pass.update->first_moments + moment;
  const float* const second = pass.update->second_moments + moment;
  // A lone block's gradient goes from the scratch into the weights, and never leaves the cache.
  if (is_first_block) return {scratch, false, {{first, second, weights + offset}}};
  return {total, true, {{first, second, total}}};
}

void Worker::complete(Index offset, const float* gradient, Index size, Phase phase) const {
  if (!is_last_block || pass.update == nullptr) return;
  clock.charge(phase);
  pass.update->apply(offset, {gradient, static_cast<std::size_t>(size)});
  clock.charge(Phase::update);
}

Range genes_of_thread(Index n_genes, int thread, int n_threads) {
  const Range panels = Range{0, divide_up(n_genes, panel_width)}.part(thread, n_threads);
  return {std::min(n_genes, panels.begin * panel_width), std::min(n_genes, panels.end * panel_width)};
}

}  // namespace syncyte::cpu
