#include "network/mapping.hpp"

namespace syncyte {
namespace {

// Moves weights from a model into a larger one.
class Transplant {
 public:
  Transplant(std::span<const float> from, std::span<float> to) : from_(from), to_(to) {}

  void copy(const Matrix& source, Range rows, const Matrix& target, Index first_row) const {
    for (Index panel = 0; panel < source.panels(); ++panel) {
      std::copy_n(from_.data() + source.panel_row(panel, rows.begin), rows.size() * panel_width,
                  to_.data() + target.panel_row(panel, first_row));
    }
  }

  void clear(const Matrix& target, Index row) const {
    for (Index column = 0; column < target.columns; ++column) to_[target.at(row, column)] = 0;
  }

  // For the rows that mapping never trains, which scvi-tools leaves at a random draw.
  void extend_by_mean(const Matrix& source, const Matrix& target) const {
    for (Index column = 0; column < source.columns; ++column) {
      double sum = 0;
      for (Index row = 0; row < source.rows; ++row) sum += from_[source.at(row, column)];
      for (Index row = source.rows; row < target.rows; ++row)
        to_[target.at(row, column)] = static_cast<float>(sum / static_cast<double>(source.rows));
    }
  }

 private:
  std::span<const float> from_;
  std::span<float> to_;
};

}  // namespace

void carry_over_weights(const NetworkPlan& reference, std::span<const float> reference_weights,
                        const NetworkPlan& plan, std::span<float> weights) {
  const Transplant transplant(reference_weights, weights);
  for (std::size_t i = 0; i < plan.matrices.size(); ++i) {
    const Matrix& source = reference.matrices[i];
    const Matrix& target = plan.matrices[i];
    transplant.copy(source, {0, source.rows - (source.rows == target.rows ? 0 : source.category_rows)},
                    target, 0);
  }
  for (std::size_t i = 0; i < plan.modules.size(); ++i) {
    const auto& old = reference.modules[i].weights;
    if (const auto* const table = std::get_if<LookUp>(&plan.modules[i].weights)) {
      const Matrix& source = std::get<LookUp>(old).matrix;
      transplant.copy(source, {0, source.rows}, table->matrix, 0);
      transplant.extend_by_mean(source, table->matrix);
    }
    const auto* const map = std::get_if<Linear>(&plan.modules[i].weights);
    if (map == nullptr) continue;
    for (const OneHot& one_hot : plan.one_hots) {
      const Range from = reference.category_rows(std::get<Linear>(old), one_hot.column);
      const Range to = plan.category_rows(*map, one_hot.column);
      transplant.copy(std::get<Linear>(old).matrix, from, map->matrix, to.begin);
      // A lone category had no row, which is the same as one of zeros.
      if (from.empty() && !to.empty()) transplant.clear(map->matrix, to.begin);
    }
  }
}

void freeze_for_mapping(NetworkPlan& plan, const DataShape& reference, bool train_shared) {
  plan.frozen_rows.assign(plan.n_weights / panel_width, 1);
  const auto thaw = [&](const Matrix& matrix, Range rows) {
    for (Index panel = 0; panel < matrix.panels(); ++panel)
      std::fill_n(plan.frozen_rows.begin() + matrix.panel_row(panel, rows.begin) / panel_width, rows.size(),
                  0);
  };
  for (const Module& module : plan.modules) {
    if (module.adapts == Adapts::nothing) continue;
    if (module.adapts == Adapts::all) {
      thaw(module.matrix(), {0, module.matrix().rows});
      continue;
    }
    for (const OneHot& one_hot : plan.one_hots) {
      Range rows = plan.category_rows(std::get<Linear>(module.weights), one_hot.column);
      if (!rows.empty() && module.adapts == Adapts::added_categories && !train_shared)
        rows.begin += reference.n_categories[one_hot.column];
      thaw(module.matrix(), rows);
    }
  }
}

}  // namespace syncyte
