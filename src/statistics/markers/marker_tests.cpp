#include "statistics/markers/marker_tests.hpp"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numbers>

namespace syncyte {
namespace {

GeneScore describe_sides(const SideSums& group, const SideSums& reference, double wins) {
  const auto level = [](const SideSums& side) { return std::expm1(side.sum / side.n_cells) + 1e-9; };
  return {.log_fold_change = static_cast<float>(std::log2(level(group) / level(reference))),
          .share_in_group = static_cast<float>(group.n_nonzero / group.n_cells),
          .share_in_reference = static_cast<float>(reference.n_nonzero / reference.n_cells),
          .auc = static_cast<float>(wins / (group.n_cells * reference.n_cells))};
}

double variance_of_mean(const SideSums& side) {
  const double spread = side.squares - side.sum * side.sum / side.n_cells;
  // What is left of a constant gene is rounding.
  return spread <= 1e-13 * side.squares ? 0 : spread / (side.n_cells - 1) / side.n_cells;
}

}  // namespace

GeneScore wilcoxon_test(const SideSums& group, const SideSums& reference, double wins, double ties) {
  GeneScore result = describe_sides(group, reference, wins);
  const double n = group.n_cells + reference.n_cells;
  const double pairs = group.n_cells * reference.n_cells;
  const double variance = (1 - ties / (n * (n * n - 1))) * pairs * (n + 1) / 12;
  const double z = variance > 0 ? (wins - pairs / 2) / std::sqrt(variance) : 0;
  result.score = static_cast<float>(z);
  result.p_value = std::erfc(std::abs(z) / std::numbers::sqrt2);
  return result;
}

GeneScore welch_test(const SideSums& group, const SideSums& reference, double wins) {
  GeneScore result = describe_sides(group, reference, wins);
  const double a = variance_of_mean(group);
  const double b = variance_of_mean(reference);
  const double t = (group.sum / group.n_cells - reference.sum / reference.n_cells) / std::sqrt(a + b);
  if (std::isnan(t)) return result;
  result.score = static_cast<float>(t);
  result.p_value = 0;
  if (std::isinf(t)) return result;
  using InDoubles = boost::math::policies::policy<boost::math::policies::promote_double<false>>;
  const double share = a / (a + b);
  const boost::math::students_t_distribution<double, InDoubles> distribution(
      1 / (share * share / (group.n_cells - 1) + (1 - share) * (1 - share) / (reference.n_cells - 1)));
  result.p_value = 2 * cdf(distribution, -std::abs(t));
  return result;
}

std::vector<double> adjust_p_values(std::span<const double> p_values) {
  std::vector<std::pair<double, std::size_t>> order;
  for (const double p : p_values) order.emplace_back(p, order.size());
  std::ranges::sort(order);
  std::vector<double> adjusted(order.size());
  double least = 1;
  for (std::size_t rank = order.size(); rank > 0; --rank) {
    const auto [p, place] = order[rank - 1];
    adjusted[place] = least =
        std::min(least, p * static_cast<double>(order.size()) / static_cast<double>(rank));
  }
  return adjusted;
}

}  // namespace syncyte
