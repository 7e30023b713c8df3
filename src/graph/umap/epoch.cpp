#include "graph/umap/epoch.hpp"

#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "graph/umap/epoch.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace syncyte::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> floats;
constexpr hn::ScalableTag<std::int32_t> ints;
constexpr Index lanes = hn::MaxLanes(floats);
using Vec = hn::Vec<decltype(floats)>;

HWY_INLINE Vec all(float value) {
  return hn::Set(floats, value);
}

// A float's bits are its logarithm, but for a parabola in the mantissa. That gives x^b to 2%, and smoothly.
HWY_INLINE Vec rough_power(Vec x, float b) {
  const auto parabola = [](auto bits) {
    const Vec mantissa = hn::ConvertTo(floats, hn::And(bits, hn::Set(ints, 0x7FFFFF)));
    return mantissa * (all(0.344F) - mantissa * all(0.344F * 0x1p-23F));
  };
  const auto bits = hn::BitCast(ints, x);
  const Vec logarithm = hn::ConvertTo(floats, bits) + parabola(bits);
  const auto rough = hn::ConvertInRangeTo(ints, logarithm * all(b) + all((1 - b) * 127 * 0x1p23F));
  return hn::BitCast(floats, rough - hn::ConvertInRangeTo(ints, parabola(rough)));
}

struct Place {
  Vec x;
  Vec y;
};

// The gradients of the cross-entropy, each limited to 4 on each axis as in umap-learn.
template <bool attracts>
HWY_INLINE Place force(const UmapEpoch& epoch, Place own, const float* x, const float* y) {
  const Vec dx = own.x - hn::LoadU(floats, x);
  const Vec dy = own.y - hn::LoadU(floats, y);
  const Vec square = dx * dx + dy * dy + all(1e-12F);
  const Vec power = all(epoch.a) * rough_power(square, epoch.b);
  const Vec factor = attracts
                         ? all(-2 * epoch.b) * power / (square * (all(1) + power))
                         : all(2 * epoch.b * epoch.repulsion) / ((square + all(1e-3F)) * (all(1) + power));
  return {hn::Clamp(factor * dx, all(-4), all(4)), hn::Clamp(factor * dy, all(-4), all(4))};
}

struct Lanes {
  std::array<float, umap_lanes> x;
  std::array<float, umap_lanes> y;
};

// An edge pulls twice, since umap-learn visits it from each end and moves both.
HWY_INLINE void take_step(const UmapEpoch& epoch, Lanes& own, const Lanes& others, const float* rates,
                          Index repeller) {
  const auto for_vectors = [&](const auto& find) HWY_ATTR {
#pragma GCC unroll 4
    for (Index i = 0; i < umap_lanes; i += lanes) {
      const Place place{hn::LoadU(floats, &own.x[i]), hn::LoadU(floats, &own.y[i])};
      const Place move = find(place, i);
      const Vec rate = hn::LoadU(floats, rates + i);
      hn::StoreU(place.x + rate * move.x, floats, &own.x[i]);
      hn::StoreU(place.y + rate * move.y, floats, &own.y[i]);
    }
  };
  const auto pull = [&](Place place, Index i)
                        HWY_ATTR { return force<true>(epoch, place, &others.x[i], &others.y[i]); };
  for_vectors(pull);
  for_vectors([&](Place place, Index i) HWY_ATTR {
    Place sum{all(0), all(0)};
#pragma GCC unroll 5
    for (Index r = 0; r < umap_repellers; ++r) {
      const Index first = repeller + r * umap_lanes + i;
      const Place push = force<false>(epoch, place, epoch.repeller_x + first, epoch.repeller_y + first);
      sum = {sum.x + push.x, sum.y + push.y};
    }
    return sum;
  });
  for_vectors(pull);
}

HWY_FLATTEN void move_block(const UmapEpoch& epoch, Range vertices, Index repeller) {
  // The edges that act. `ends` first says whether each does, and then how many do up to it.
  const Range edges{epoch.graph.starts[vertices.begin], epoch.graph.starts[vertices.end]};
  const float* const weights = epoch.graph.weights.values().data() + edges.begin;
  const PointId* const to = epoch.graph.to.values().data() + edges.begin;
  std::vector<std::int32_t> ends(edges.size() + 1);
  std::vector<PointId> acting(edges.size() + 1);
  const float number = epoch.number;
#pragma omp simd
  for (Index e = 0; e < edges.size(); ++e)
    ends[e + 1] = static_cast<int>((number + 1) * weights[e]) - static_cast<int>(number * weights[e]);
  for (std::int32_t e = 0, n = 0; e < edges.size(); ++e) {
    acting[n] = to[e];
    ends[e + 1] = n += ends[e + 1];
  }

  // Vertices with about as many steps share the lanes.
  struct Walk {
    PointId vertex;
    std::int32_t first;
    std::int32_t steps;
  };
  const auto walk_of = [&](Index v) {
    const std::int32_t first = ends[epoch.graph.starts[v] - edges.begin];
    return Walk{static_cast<PointId>(v), first, ends[epoch.graph.starts[v + 1] - edges.begin] - first};
  };
  constexpr std::int32_t longest = 62;
  std::array<std::int32_t, longest + 2> places{};
  for (Index v = vertices.begin; v < vertices.end; ++v) ++places[std::min(longest, walk_of(v).steps) + 1];
  std::partial_sum(places.begin(), places.end(), places.begin());
  std::array<Walk, umap_block> walks{};
  for (Index v = vertices.begin; v < vertices.end; ++v)
    walks[places[std::min(longest, walk_of(v).steps)]++] = walk_of(v);

  for (Index first = 0; first < vertices.size(); first += umap_lanes) {
    const Walk* const group = &walks[first];
    Lanes own;
    std::int32_t n_steps = 0;
    // The last edge pulls hardest, and edges are in the order of space. So each walk starts at a random one.
    std::array<std::int32_t, umap_lanes> next;
    std::array<std::int32_t, umap_lanes> steps;
    std::array<std::int32_t, umap_lanes> last;
    for (Index i = 0; i < umap_lanes; ++i) {
      own.x[i] = epoch.from[group[i].vertex].x;
      own.y[i] = epoch.from[group[i].vertex].y;
      n_steps = std::max(n_steps, steps[i] = group[i].steps);
      const std::uint32_t bits = static_cast<std::uint32_t>(group[i].vertex + repeller) * 0x9E3779B9U;
      next[i] = group[i].first + static_cast<std::int32_t>((std::uint64_t{bits} * steps[i]) >> 32U);
      last[i] = group[i].first + steps[i] - 1;
    }
    for (std::int32_t step = 0; step < n_steps; ++step) {
      Lanes others;
      std::array<float, umap_lanes> rates;
      for (Index i = 0; i < umap_lanes; ++i) {
        const PlanePoint other = epoch.from[acting[next[i]]];
        others.x[i] = other.x;
        others.y[i] = other.y;
      }
#pragma omp simd
      for (Index i = 0; i < umap_lanes; ++i) {
        rates[i] = epoch.rate * static_cast<float>(step < steps[i]);
        next[i] += 1 - (next[i] >= last[i] ? std::max(1, steps[i]) : 0);
      }
      take_step(epoch, own, others, rates.data(), repeller);
      repeller += umap_lanes * umap_repellers;
      if (repeller >= epoch.n_repellers) repeller = (repeller + 1) % epoch.n_repellers;
    }
    for (Index i = 0; i < std::min(umap_lanes, vertices.size() - first); ++i)
      epoch.to[group[i].vertex] = {own.x[i], own.y[i]};
  }
}

}  // namespace
}  // namespace syncyte::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace syncyte {

HWY_EXPORT(move_block);

void move_block(const UmapEpoch& epoch, Range vertices, Index first_repeller) {
  HWY_DYNAMIC_DISPATCH(move_block)(epoch, vertices, first_repeller);
}

}  // namespace syncyte
#endif
