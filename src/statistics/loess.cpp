#include "statistics/loess.hpp"

#include <array>
#include <cmath>

#include "core/range.hpp"

namespace syncyte {
namespace {

struct Point {
  double x;
  double y;
};

struct Knot {
  double x = 0;
  double value = 0;
  double slope = 0;
};

// Halves the sorted points from `first` to `last`, both included, never between equal ones. Adds the knots
// between `low` and `high`, rising.
void add_knots(std::span<const Point> points, Index first, Index last, double low, double high,
               Index leaf_points, std::vector<Knot>& knots) {
  if (last - first + 1 <= std::max<Index>(1, leaf_points)) return;
  Index cut = (first + last) / 2;
  for (Index offset = 0; Range{first, last}.contains(cut + offset);
       offset = offset > 0 ? -offset : 1 - offset) {
    if (points[cut + offset].x == points[cut + offset + 1].x) continue;
    cut += offset;
    break;
  }
  const double x = points[cut].x;
  if (x == low || x == high) return;
  add_knots(points, first, cut, low, x, leaf_points, knots);
  knots.push_back({.x = x});
  add_knots(points, cut + 1, last, x, high, leaf_points, knots);
}

// The `n` sorted points nearest to `x`.
std::span<const Point> nearest(std::span<const Point> points, double x, Index n) {
  Index first = std::ranges::lower_bound(points, x, {}, &Point::x) - points.begin();
  Index end = first;
  while (end - first < n) {
    const bool goes_left =
        end == std::ssize(points) || (first > 0 && x - points[first - 1].x <= points[end].x - x);
    goes_left ? --first : ++end;
  }
  return slice(points, {first, end});
}

// Weighted least squares in polynomials that are orthogonal under the weights, which unlike the normal
// equations stays accurate when the points crowd together.
bool fit_knot(std::span<const Point> near, double widening, Knot& knot) {
  const double radius = widening * std::max(knot.x - near.front().x, near.back().x - knot.x);
  if (!(radius > 0)) return false;
  const auto weighted_sum = [&](const auto& term) {
    double sum = 0;
    for (const Point& point : near) {
      const double u = (point.x - knot.x) / radius;
      const double closeness = std::max(0.0, 1 - std::abs(u * u * u));
      sum += closeness * closeness * closeness * term(u, point.y);
    }
    return sum;
  };
  constexpr double least_norm = 1e-12;
  const double norm0 = weighted_sum([](double, double) { return 1; });
  if (!(norm0 > 0)) return false;
  const double centre = weighted_sum([](double u, double) { return u; }) / norm0;
  const auto linear = [&](double u) { return u - centre; };
  const double norm1 = weighted_sum([&](double u, double) { return linear(u) * linear(u); });
  if (!(norm1 > least_norm * norm0)) return false;
  const double shift = weighted_sum([&](double u, double) { return u * linear(u) * linear(u); }) / norm1;
  const auto quadratic = [&](double u) { return (u - shift) * linear(u) - norm1 / norm0; };
  const double norm2 = weighted_sum([&](double u, double) { return quadratic(u) * quadratic(u); });
  if (!(norm2 > least_norm * norm1)) return false;

  const std::array coefficients{weighted_sum([](double, double y) { return y; }) / norm0,
                                weighted_sum([&](double u, double y) { return y * linear(u); }) / norm1,
                                weighted_sum([&](double u, double y) { return y * quadratic(u); }) / norm2};
  knot.value = coefficients[0] + coefficients[1] * linear(0) + coefficients[2] * quadratic(0);
  knot.slope = (coefficients[1] - coefficients[2] * (shift + centre)) / radius;
  return true;
}

// The cubic with both knots' values and slopes.
double interpolate(const Knot& left, const Knot& right, double x) {
  const double width = right.x - left.x;
  const double t = (x - left.x) / width;
  return (1 - t) * (1 - t) * ((1 + 2 * t) * left.value + t * width * left.slope) +
         t * t * ((3 - 2 * t) * right.value - (1 - t) * width * right.slope);
}

}  // namespace

std::optional<std::vector<double>> fit_loess(std::span<const double> x, std::span<const double> y,
                                             double span) {
  const Index n = std::ssize(x);
  const Index neighbours = std::min(n, static_cast<Index>(span * static_cast<double>(n) + 1e-5));
  if (neighbours < 3) return std::nullopt;
  std::vector<Point> points(n);
  for (Index i = 0; i < n; ++i) points[i] = {x[i], y[i]};
  std::ranges::sort(points, {}, [](const Point& point) { return std::pair(point.x, point.y); });

  const double margin = 0.005 * (points.back().x - points.front().x);
  const double low = points.front().x - margin;
  const double high = points.back().x + margin;
  std::vector<Knot> knots{{.x = low}};
  add_knots(points, 0, n - 1, low, high, static_cast<Index>(static_cast<double>(n) * (span * 0.2)), knots);
  knots.push_back({.x = high});
  for (Knot& knot : knots) {
    if (!fit_knot(nearest(points, knot.x, neighbours), std::sqrt(std::max(1.0, span)), knot))
      return std::nullopt;
  }

  std::vector<double> fitted(n);
  for (Index i = 0; i < n; ++i) {
    const auto right = std::ranges::lower_bound(knots.begin() + 1, knots.end() - 1, x[i], {}, &Knot::x);
    fitted[i] = interpolate(*(right - 1), *right, x[i]);
  }
  return fitted;
}

}  // namespace syncyte
