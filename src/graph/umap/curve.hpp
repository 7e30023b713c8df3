#pragma once

namespace syncyte {

// Two points at a distance d in the plane are alike by 1 / (1 + a d^2b).
struct UmapCurve {
  // As umap-learn fits it, at a spread of 1. `min_dist` is from 0 to 1.
  static UmapCurve fitted(double min_dist);

  double a = 1;
  double b = 1;
};

}  // namespace syncyte
