#pragma once

#include <vector>

#include "graph/base/points.hpp"

// Squared distances from 16-bit products. A point is kept as its direction and distance from a centre nearby,
// so the error is about 1e-5 of the product of two such distances. That takes half the time and memory of
// floats.
namespace syncyte {

inline constexpr Index tile_points = 32;

// A tile holds, for each pair of axes, a word for each point; then each point's scale; then its squared
// length.
constexpr Index tile_words(Index width) {
  return (divide_up(width, 2) + 2) * tile_points;
}

// Packs these points about `centre`, into whole tiles.
void pack_tiles(const Points& points, std::span<const PointId> which, const float* centre,
                std::int32_t* tiles);

// Points that look for others, packed about the same centre as those.
class Probes {
 public:
  struct Probe {
    PointId id;    // the caller's
    float bound;   // a squared distance
    float square;  // from the centre
    float scale;
  };

  explicit Probes(Index width) : width_(width), pairs_(divide_up(width, 2)) {}

  void clear() { probes_.clear(); }
  void add(PointId id, const float* point, const float* centre, float bound);
  // Keeps those for which `stays` holds. It may change their bounds.
  template <class Stays>
  void keep_if(const Stays& stays) {
    Index kept = 0;
    for (Index i = 0; i < size(); ++i) {
      if (!stays(probes_[i])) continue;
      if (kept < i) std::copy_n(&words_[i * pairs_], pairs_, &words_[kept * pairs_]);
      probes_[kept++] = probes_[i];
    }
    probes_.resize(kept);
  }

  Index size() const { return std::ssize(probes_); }
  Index pairs() const { return pairs_; }
  Probe& operator[](Index i) { return probes_[i]; }
  const std::int32_t* words(Index i) const { return &words_[i * pairs_]; }

 private:
  Index width_;
  Index pairs_;
  std::vector<Probe> probes_;
  std::vector<std::int32_t> words_;
};

// Is told of each point that is within a probe's bound, which it may then lower.
class HitTaker {
 public:
  virtual ~HitTaker() = default;
  virtual void take(Probes::Probe& probe, Index point, float square) = 0;
};

// Each probe meets the points in their order.
void scan_tiles(const std::int32_t* tiles, Index n_points, Probes& probes, HitTaker& taker);

template <class Take>
void scan_tiles_with(const std::int32_t* tiles, Index n_points, Probes& probes, const Take& take) {
  struct Taker final : HitTaker {
    explicit Taker(const Take& given) : call(given) {}
    void take(Probes::Probe& probe, Index point, float square) override { call(probe, point, square); }
    const Take& call;
  } taker(take);
  scan_tiles(tiles, n_points, probes, taker);
}

}  // namespace syncyte
