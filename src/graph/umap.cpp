#include "graph/umap.hpp"

#include <array>
#include <cmath>
#include <numeric>

#include "core/random.hpp"

namespace syncyte {
namespace {

constexpr Index umap_others = 14;  // UMAP counts a point among its own 15 neighbours
constexpr Index umap_epochs = 200;
// Points at distance d in the plane are alike by 1 / (1 + a d^2b). For a least distance of 0.2 the fit gives
// b = 1.003, so no power need be taken.
constexpr float umap_a = 1.262F;
constexpr float umap_max_move = 4;
// Five points repel for each edge that pulls. Eight at 5/8 of the strength fill whole vectors.
constexpr Index umap_repellers = 8;
constexpr float umap_repeller_share = 5.0F / umap_repellers;

struct UmapEdge {
  std::int32_t to = 0;
  float weight = 0;
};
using UmapRow = std::array<UmapEdge, umap_others>;

// exp(-(d - d_nearest) / scale), at the scale that makes the weights sum to log2 of the neighbours.
UmapRow fuzzy_neighbours(std::span<const NearPoint> nearest) {
  const auto first_apart = std::ranges::find_if(nearest, [](NearPoint near) { return near.distance > 0; });
  const float least = first_apart == nearest.end() ? 0 : first_apart->distance;
  const float target = std::log2(static_cast<float>(nearest.size() + 1));
  UmapRow row{};
  float low = 0;
  float high = 4 * nearest.back().distance + 1e-6F;
  for (int halving = 0; halving < 20; ++halving) {
    const float scale = (low + high) / 2;
    float sum = 0;
    for (std::size_t i = 0; i < nearest.size(); ++i) {
      row[i] = {nearest[i].point, std::exp(-std::max(0.0F, nearest[i].distance - least) / scale)};
      sum += row[i].weight;
    }
    (sum > target ? high : low) = scale;
  }
  return row;
}

// Gives each pair of points one edge, whose weight is the chance that either counts the other a neighbour.
void unite_directions(std::span<UmapRow> graph) {
  for (Index point = 0; point < std::ssize(graph); ++point) {
    for (UmapEdge& edge : graph[point]) {
      if (edge.weight == 0) continue;
      for (UmapEdge& back : graph[edge.to]) {
        if (back.to != point) continue;
        edge.weight += back.weight - edge.weight * back.weight;
        back.weight = 0;
      }
    }
  }
}

// The points along the direction of most variance, by power iteration. `centred` is [points, width], and is
// left without that direction.
std::vector<float> take_principal_component(std::span<float> centred, Index width, RandomStream& random) {
  const Index n = std::ssize(centred) / width;
  std::vector<float> axis(width);
  std::vector<float> along(n);
  std::vector<double> pull(width);
  std::ranges::generate(pull, [&] { return random.normal(); });
  for (int round = 0; round < 30; ++round) {
    const double length = std::sqrt(std::inner_product(pull.begin(), pull.end(), pull.begin(), 1e-300));
    for (Index j = 0; j < width; ++j) axis[j] = static_cast<float>(std::exchange(pull[j], 0) / length);
    for (Index i = 0; i < n; ++i) {
      const float* const row = &centred[i * width];
      along[i] = std::inner_product(axis.begin(), axis.end(), row, 0.0F);
      for (Index j = 0; j < width; ++j) pull[j] += static_cast<double>(along[i]) * row[j];
    }
  }
  for (Index i = 0; i < n; ++i) {
    for (Index j = 0; j < width; ++j) centred[i * width + j] -= along[i] * axis[j];
  }
  return along;
}

// The first two principal components, some ten units across, and shaken so that equal points can part.
std::vector<PlanePoint> starting_layout(const PointSet& points, RandomStream& random) {
  const Index n = points.size();
  const Index width = points.width();
  std::vector<float> centred(n * width);
  for (Index j = 0; j < width; ++j) {
    double mean = 0;
    for (Index i = 0; i < n; ++i) mean += points.at(i, j) / static_cast<double>(n);
    for (Index i = 0; i < n; ++i) centred[i * width + j] = static_cast<float>(points.at(i, j) - mean);
  }
  std::vector<PlanePoint> layout(n);
  for (const auto side : {&PlanePoint::x, &PlanePoint::y}) {
    const std::vector<float> along = take_principal_component(centred, width, random);
    double variance = 1e-30;
    for (const double value : along) variance += value * value / static_cast<double>(n);
    for (Index i = 0; i < n; ++i)
      layout[i].*side = static_cast<float>(2.5 * along[i] / std::sqrt(variance)) + 1e-2F * random.uniform();
  }
  return layout;
}

float limited_move(float move) {
  return std::min(std::max(move, -umap_max_move), umap_max_move);
}

void attract(PlanePoint& a, PlanePoint& b, float rate) {
  const float dx = b.x - a.x;
  const float dy = b.y - a.y;
  // It is at most the root of umap_a, so it needs no limit.
  const float pull = rate * 2 * umap_a / (1 + umap_a * (dx * dx + dy * dy));
  a = {a.x + pull * dx, a.y + pull * dy};
  b = {b.x - pull * dx, b.y - pull * dy};
}

// The points that repel: where all were at the epoch's start, in a random order, taken a few at a time.
class Repellers {
 public:
  void draw(std::span<const PlanePoint> layout, RandomStream& random) {
    x_.resize(layout.size() + umap_repellers);
    y_.resize(x_.size());
    for (std::size_t i = 0; i < x_.size(); ++i) {
      const PlanePoint& drawn = layout[(std::uint64_t{random.bits()} * layout.size()) >> 32U];
      x_[i] = drawn.x;
      y_[i] = drawn.y;
    }
  }

  void repel(PlanePoint& point, float rate) {
    const float* const xs = &x_[next_];
    const float* const ys = &y_[next_];
    const PlanePoint from = point;
    float move_x = 0;
    float move_y = 0;
#pragma omp simd reduction(+ : move_x, move_y)
    for (Index i = 0; i < umap_repellers; ++i) {
      const float dx = from.x - xs[i];
      const float dy = from.y - ys[i];
      const float square = dx * dx + dy * dy;
      const float push = 2 / ((1e-3F + square) * (1 + umap_a * square));
      move_x += limited_move(push * dx);
      move_y += limited_move(push * dy);
    }
    point = {from.x + rate * umap_repeller_share * move_x, from.y + rate * umap_repeller_share * move_y};
    next_ += umap_repellers;
    const Index n_starts = std::ssize(x_) - umap_repellers + 1;
    if (next_ >= n_starts) next_ = (next_ + 1) % std::min<Index>(umap_repellers, n_starts);
  }

 private:
  std::vector<float> x_;
  std::vector<float> y_;
  Index next_ = 0;
};

// Stochastic descent on the cross-entropy. An edge acts, from each of its ends, in the share of the epochs
// that is its weight.
void optimise_layout(std::span<const UmapRow> graph, std::span<PlanePoint> layout, RandomStream& random) {
  Repellers repellers;
  std::vector<std::array<std::int32_t, 2>> acting(graph.size());
  for (Index epoch = 0; epoch < umap_epochs; ++epoch) {
    const auto done = static_cast<float>(epoch);
    const float rate = 1 - done / umap_epochs;
    repellers.draw(layout, random);
    // Each loop is over edges that seldom share a point, and has no branch, so the processor overlaps its
    // turns.
    for (Index slot = 0; slot < umap_others; ++slot) {
      std::size_t n_acting = 0;
      for (std::int32_t point = 0; point < std::ssize(graph); ++point) {
        const UmapEdge edge = graph[point][slot];
        acting[n_acting] = {point, edge.to};
        n_acting += static_cast<int>((done + 1) * edge.weight) > static_cast<int>(done * edge.weight) ? 1 : 0;
      }
      for (const int end : {0, 1}) {
        for (const auto& ends : std::span(acting).first(n_acting))
          attract(layout[ends[0]], layout[ends[1]], rate);
        for (const auto& ends : std::span(acting).first(n_acting)) repellers.repel(layout[ends[end]], rate);
      }
    }
  }
}

}  // namespace

std::vector<PlanePoint> umap(const PointSet& points, std::uint64_t key, const ReportWorkers& workers) {
  const Index n_others = std::min(umap_others, points.size() - 1);
  std::vector<UmapRow> graph =
      workers.make_rows<UmapRow>(points.size(), [&](Range own, std::span<UmapRow> rows) {
        std::vector<float> buffer;
        std::vector<NearPoint> nearest;
        for (Index point = own.begin; n_others > 0 && point < own.end; ++point) {
          find_nearest(points.squared_distances(point, buffer), point, n_others, nearest);
          rows[point - own.begin] = fuzzy_neighbours(nearest);
        }
      });
  std::vector<PlanePoint> layout;
  on_first_rank(workers.ranks, [&] {
    RandomStream random(key, 0);
    unite_directions(graph);
    layout = starting_layout(points, random);
    optimise_layout(graph, layout, random);
  });
  return layout;
}

}  // namespace syncyte
