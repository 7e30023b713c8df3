#include "commands/map/votes.hpp"

#include <algorithm>
#include <cmath>

#include "graph/base/graph.hpp"

namespace syncyte {

// scArches' weights: exp(-d s^2 / 4) at distance d, where s is the deviation of the neighbours' distances.
Vote vote_on_label(std::span<const NearPoint> neighbours, std::span<const std::int32_t> codes) {
  const auto n = static_cast<double>(neighbours.size());
  const double least = neighbours[0].distance;
  double mean = 0;
  double variance = 0;
  for (const NearPoint& neighbour : neighbours) mean += neighbour.distance / n;
  for (const NearPoint& neighbour : neighbours)
    variance += (neighbour.distance - mean) * (neighbour.distance - mean) / n;

  std::vector<std::pair<std::int32_t, float>> ballots;
  ballots.reserve(neighbours.size());
  for (const auto [distance, cell] : neighbours) ballots.emplace_back(codes[cell], distance);
  std::ranges::sort(ballots);
  std::int32_t winner = ballots[0].first;
  double total = 0;
  double most = 0;
  double of_label = 0;
  for (std::int32_t former = -1; const auto& [label, distance] : ballots) {
    const double weight = std::exp((least - distance) * variance / 4);
    of_label = weight + (label == std::exchange(former, label) ? of_label : 0);
    total += weight;
    if (of_label > most) winner = label;
    most = std::max(most, of_label);
  }
  return {winner, static_cast<float>(1 - most / total)};
}

// The mean of the neighbours' places could lie in the gap between two islands. So this finds the neighbour
// that has the most weight about it, and takes the mean of those near that one.
PlanePoint place_among(std::span<const NearPoint> neighbours, std::span<const PlanePoint> layout) {
  std::vector<float> distances(neighbours.size());
  std::vector<float> weights(neighbours.size());
  std::ranges::transform(neighbours, distances.begin(), &NearPoint::distance);
  weigh_distances(distances, weights);
  PlanePoint best;
  double most = -1;
  for (const NearPoint& candidate : neighbours) {
    const PlanePoint centre = layout[candidate.point];
    double total = 0;
    double x = 0;
    double y = 0;
    for (std::size_t i = 0; i < neighbours.size(); ++i) {
      const double dx = layout[neighbours[i].point].x - centre.x;
      const double dy = layout[neighbours[i].point].y - centre.y;
      const double square = dx * dx + dy * dy;
      const double weight = weights[i] / (1 + square * square);
      total += weight;
      x += weight * dx;
      y += weight * dy;
    }
    if (total <= most) continue;
    most = total;
    best = {static_cast<float>(centre.x + x / total), static_cast<float>(centre.y + y / total)};
  }
  return best;
}

}  // namespace syncyte
