#include <cmath>
#include <numeric>

#include "core/permutation.hpp"
#include "core/random.hpp"
#include "graph/search/regions.hpp"
#include "graph/umap/umap.hpp"

namespace syncyte {
namespace {

constexpr Index most_landmarks = 128;
constexpr Index most_sampled_points = 1 << 15;
// Of the start, on each axis. The finished layouts of tens of thousands of cells have about that.
constexpr float start_deviation = 5;

// Multidimensional scaling, by Guttman's transform. Returns the stress.
double lower_stress(std::span<const float> distances, std::vector<PlanePoint>& places, int steps) {
  const Index n = std::ssize(places);
  std::vector<PlanePoint> next(n);
  double stress = 0;
  for (int step = 0; step < steps; ++step, places.swap(next)) {
    stress = 0;
    for (Index i = 0; i < n; ++i) {
      next[i] = {};
      for (Index j = 0; j < n; ++j) {
        const float dx = places[i].x - places[j].x;
        const float dy = places[i].y - places[j].y;
        const float apart = std::sqrt(dx * dx + dy * dy + 1e-12F);
        const float pull = distances[i * n + j] / (apart * static_cast<float>(n));
        next[i] = {next[i].x + pull * dx, next[i].y + pull * dy};
        stress += (apart - distances[i * n + j]) * (apart - distances[i * n + j]);
      }
    }
  }
  return stress;
}

// The best of several random starts. A few far outliers must not squeeze the rest together, so distances are
// cut off at three times their median.
std::vector<PlanePoint> place_landmarks(const Points& landmarks, std::uint64_t key) {
  const Index n = landmarks.size;
  std::vector<float> distances(n * n);
  for (Index i = 0; i < n * n; ++i)
    distances[i] = std::sqrt(squared_distance(landmarks[i / n], landmarks[i % n], landmarks.width));
  std::vector<float> sorted = distances;
  std::ranges::sort(sorted);
  const auto first_apart = std::ranges::upper_bound(sorted, 0.0F);
  if (first_apart == sorted.end()) return std::vector<PlanePoint>(n);
  const float median = first_apart[(sorted.end() - first_apart) / 2];
  for (float& distance : distances) distance = std::min(3.0F, distance / median);

  RandomStream random(key, -1);
  std::vector<PlanePoint> best;
  double least = INFINITY;
  for (int attempt = 0; attempt < 8; ++attempt) {
    std::vector<PlanePoint> places(n);
    for (PlanePoint& place : places) place = {random.uniform(), random.uniform()};
    if (const double stress = lower_stress(distances, places, 60); stress < least)
      std::tie(least, best) = std::pair{stress, places};
  }
  lower_stress(distances, best, 100);
  float squares = 1e-12F;
  for (const auto [x, y] : best) squares += x * x + y * y;
  const float scale = start_deviation / std::sqrt(squares / static_cast<float>(2 * n));
  for (PlanePoint& place : best) place = {scale * place.x, scale * place.y};
  return best;
}

}  // namespace

SharedArray<PlanePoint> starting_layout(const Points& points, std::uint64_t key, Crew& crew) {
  const Index n_sampled = std::min(points.size, most_sampled_points);
  const SharedArray<float> sample = crew.array<float>(n_sampled * points.width);
  const Permutation shuffle(points.size, key);
  crew.for_each(n_sampled,
                [&](Index i) { std::copy_n(points[shuffle(i)], points.width, &sample[i * points.width]); });
  const Regions regions({&sample[0], n_sampled, points.width},
                        std::min(most_landmarks, divide_up(n_sampled, 8)), key, crew);
  const Points landmarks = regions.centres();
  const std::vector<PlanePoint> places = place_landmarks(landmarks, key);

  SharedArray<PlanePoint> layout = crew.array<PlanePoint>(points.size);
  crew.for_each(points.size, [&](Index i) {
    std::array<float, most_landmarks> squares{};
    float least = INFINITY;
    for (Index j = 0; j < landmarks.size; ++j)
      least = std::min(least, squares[j] = 1e-30F + squared_distance(points[i], landmarks[j], points.width));
    PlanePoint sum;
    float total = 0;
    for (Index j = 0; j < landmarks.size; ++j) {
      if (squares[j] > 2 * least) continue;
      float weight = least / squares[j];
      for (int doubling = 0; doubling < 3; ++doubling) weight *= weight;
      sum = {sum.x + weight * places[j].x, sum.y + weight * places[j].y};
      total += weight;
    }
    // Shaken, so that equal points can part.
    RandomStream random(key, i);
    layout[i] = {sum.x / total + 0.1F * random.uniform(), sum.y / total + 0.1F * random.uniform()};
  });
  return layout;
}

}  // namespace syncyte
