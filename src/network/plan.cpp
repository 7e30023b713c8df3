#include "network/plan.hpp"

#include <utility>

#include "network/description.hpp"

namespace syncyte {

NetworkPlan::NetworkPlan(ModelOptions model_options, DataShape data_shape, bool with_unused)
    : options(std::move(model_options)), data(std::move(data_shape)) {
  Planner planner(*this, with_unused);
  description_of(options).build(planner);
}

// A row is frozen in all its panels or in none.
bool NetworkPlan::is_frozen(const Matrix& matrix, Range rows) const {
  if (frozen_rows.empty()) return false;
  const Index first = matrix.offset / panel_width;
  return std::ranges::count(slice(frozen_rows, {first + rows.begin, first + rows.end}), 0) == 0;
}

Range NetworkPlan::category_rows(const Linear& linear, Index column) const {
  const auto one_hot = std::ranges::find(one_hots, column, &OneHot::column);
  if (linear.n_one_hot == 0 || linear.takes_classes || one_hot == one_hots.end()) return {};
  const Index first = linear.bias_row() + 1 + one_hot->first_row;
  return {first, first + data.n_categories[column]};
}

}  // namespace syncyte
