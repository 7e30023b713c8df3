#pragma once

#include "graph/base/points.hpp"

// What a query cell takes from its nearest cells of the reference, which come the nearest first.
namespace syncyte {

struct Vote {
  std::int32_t label;
  float uncertainty;  // the share of the weight that other labels have
};

// `codes` and `layout` are by cell of the reference.
Vote vote_on_label(std::span<const NearPoint> neighbours, std::span<const std::int32_t> codes);
PlanePoint place_among(std::span<const NearPoint> neighbours, std::span<const PlanePoint> layout);

}  // namespace syncyte
