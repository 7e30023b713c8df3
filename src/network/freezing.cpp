#include "network/freezing.hpp"

#include <set>

#include "core/error.hpp"

namespace syncyte {
namespace {

// What no tensor has, such as padding, keeps the mark 0.
constexpr float frozen_mark = 1;
constexpr float trained_mark = 2;

void freeze_rows(NetworkPlan& plan, const Module& module, Range rows, std::span<const float> marks) {
  const Matrix matrix = module.matrix();
  std::set<float> found;
  for (Index row = rows.begin; row < rows.end; ++row) {
    for (Index column = 0; column < matrix.columns; ++column) found.insert(marks[matrix.at(row, column)]);
  }
  if (found.size() > 1) refuse("it trains only part of {}, or of the heads beside it", module.name);
  const auto* const map = std::get_if<Linear>(&module.weights);
  const bool is_idle = map != nullptr && !map->has_bias && rows.begin == map->bias_row();
  if (!is_idle && !found.contains(frozen_mark)) return;
  for (Index panel = 0; panel < matrix.panels(); ++panel)
    std::fill_n(&plan.frozen_rows[matrix.panel_row(panel, rows.begin) / panel_width], rows.size(), 1);
}

}  // namespace

void freeze_by_masks(NetworkPlan& plan, std::vector<Tensor> masks) {
  for (Tensor& mask : masks) {
    for (float& value : mask.values) value = value == 0 ? frozen_mark : trained_mark;
  }
  std::vector<float> weights(plan.n_weights);
  std::vector<float> statistics(plan.n_statistics);
  overlay_tensors(plan, masks, weights, statistics);
  if (std::ranges::count(statistics, frozen_mark) > 0) {
    for (const float mark : statistics) plan.frozen_statistics.push_back(mark == frozen_mark ? 1 : 0);
  }
  if (std::ranges::count(weights, frozen_mark) == 0) return;

  plan.frozen_rows.assign(plan.n_weights / panel_width, 0);
  for (const Module& module : plan.modules) {
    const auto* const map = std::get_if<Linear>(&module.weights);
    const Index n_genes = map == nullptr ? 0 : map->n_genes;
    freeze_rows(plan, module, {0, n_genes}, weights);
    for (Index row = n_genes; row < module.matrix().rows; ++row)
      freeze_rows(plan, module, {row, row + 1}, weights);
  }
}

}  // namespace syncyte
