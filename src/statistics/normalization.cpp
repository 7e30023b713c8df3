#include "statistics/normalization.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

// Undoes log(1 + x) in the base whose natural logarithm is `log_base`; 0 stands for no logarithm.
double undo(float value, double log_base) {
  return log_base == 0 ? value : std::expm1(value * log_base);
}

// Scaled counts are whole multiples of the cell's smallest, which is nearly always a count of one.
bool are_scaled_counts(std::span<const std::vector<float>> cells, double log_base) {
  double tried = 0;
  double whole = 0;
  for (const auto& values : cells) {
    const double unit = undo(std::ranges::min(values), log_base);
    for (const float value : values) {
      const double multiple = undo(value, log_base) / unit;
      // Values that were rounded for storage no longer show it in large multiples.
      if (!(multiple > 1.001 && multiple < 12.5)) continue;
      ++tried;
      if (multiple > 1.5 && std::abs(multiple - std::round(multiple)) < 0.01 * multiple) ++whole;
    }
  }
  return tried >= 5 && whole > 0.8 * tried;
}

bool have_equal_totals(std::span<const std::vector<float>> cells, double log_base) {
  std::vector<double> totals;
  for (const auto& values : cells) {
    double& total = totals.emplace_back();
    for (const float value : values) total += undo(value, log_base);
  }
  return totals.size() >= 5 && std::ranges::max(totals) < 1.002 * std::ranges::min(totals);
}

}  // namespace

std::optional<std::string_view> detect_normalization(std::span<const std::vector<float>> cells) {
  std::vector<std::vector<float>> positive;
  std::size_t n_values = 0;
  std::size_t n_fractional = 0;
  float largest = 0;
  for (auto values : cells) {
    std::erase(values, 0.0F);
    if (values.empty()) continue;
    n_values += values.size();
    n_fractional += std::ranges::count_if(values, [](float value) { return value != std::round(value); });
    largest = std::max(largest, std::ranges::max(values));
    positive.push_back(std::move(values));
  }
  if (2 * n_fractional <= n_values) return std::nullopt;
  if (have_equal_totals(positive, 0)) return "normalised";
  // Even log2 of counts per million stays under 20.
  if (largest > 25 || are_scaled_counts(positive, 0)) return std::nullopt;
  for (const double log_base : std::array{1.0, std::numbers::ln2, std::numbers::ln10}) {
    if (are_scaled_counts(positive, log_base) || have_equal_totals(positive, log_base))
      return "log-normalised";
  }
  return std::nullopt;
}

void require_raw_counts(const Inputs& inputs, const CellSelection& cells, const DataContext& context) {
  const Communicator& ranks = context.cluster.world;
  // Most inputs show whole numbers at a glance.
  Bytes is_doubtful(inputs.size());
  agree(ranks, [&] {
    for (Index i = ranks.rank(); i < inputs.size(); i += ranks.size()) {
      const bool is_read = !inputs[i].is_packed && !cells.cells_in(inputs[i].rows).empty();
      if (is_read && !holds_counts(inputs.file(i), inputs[i].matrix)) is_doubtful[i] = 1;
    }
  });
  ranks.combine_each(std::span(is_doubtful), Combine::bit_or);
  if (std::ranges::max(is_doubtful) == 0) return;

  RowReader reader({inputs, cells}, context.cluster, context.team);
  agree(ranks, [&] {
    for (Index i = 0; i < inputs.size(); ++i) {
      const Input& input = inputs[i];
      if (is_doubtful[i] == 0 ||
          !Range{0, inputs.work()}.part(ranks.rank(), ranks.size()).contains(input.work.begin))
        continue;
      constexpr Index sample_work = 1 << 19;
      const Index begin = input.work.begin + std::max<Index>(0, input.work.size() - sample_work) / 2;
      std::vector<std::vector<float>> values;
      reader.sample({begin, std::min(input.work.end, begin + sample_work)}, [&](const RowSlab& slab) {
        for (const CountRow row : slab.rows) values.emplace_back(row.counts.begin(), row.counts.end());
      });
      const auto verdict = detect_normalization(values);
      if (!verdict) continue;
      const std::string elsewhere = inputs.point_to_counts(i);
      refuse(
          "{}: {} looks {}, and scVI needs raw counts.{} To train on these values anyway, give "
          "--allow-non-counts.",
          input.name, input.matrix.label(), *verdict,
          elsewhere.empty() ? " No other matrix in the file holds counts." : elsewhere);
    }
  });
}

}  // namespace syncyte
