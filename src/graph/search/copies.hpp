#pragma once

#include "graph/base/crew.hpp"

namespace syncyte {

// Which points are equal. A search takes each distinct point once, so a million empty cells cost it no more
// than one.
struct Copies {
  Copies(const Points& points, Crew& crew);

  SharedArray<PointId> firsts;  // the first of each set of equal points, rising
  SharedArray<PointId> next;    // by point: the next that equals it, or -1
};

}  // namespace syncyte
