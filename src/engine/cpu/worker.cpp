#include "worker.hpp"

#include <functional>

namespace syncyte::cpu {

void Worker::deliver(Index offset, const float* gradient, Index size, Phase phase) const {
  clock.charge(phase);
  const auto total = slice(pass.gradient, {offset, offset + size});
  const bool apply_now = is_last_block && pass.update != nullptr;
  if (!is_first_block) {
    std::transform(total.begin(), total.end(), gradient, total.begin(), std::plus{});
    gradient = total.data();
  } else if (!apply_now) {
    std::copy_n(gradient, size, total.begin());
  }
  if (apply_now) pass.update->apply(offset, {gradient, total.size()});
  clock.charge(Phase::update);
}

Range genes_of_thread(Index n_genes, int thread, int n_threads) {
  const Range panels = Range{0, divide_up(n_genes, panel_width)}.part(thread, n_threads);
  return {std::min(n_genes, panels.begin * panel_width), std::min(n_genes, panels.end * panel_width)};
}

}  // namespace syncyte::cpu
