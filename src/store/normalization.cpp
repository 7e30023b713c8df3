#include "normalization.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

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

}  // namespace syncyte
