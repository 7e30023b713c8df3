#include "graph/umap/curve.hpp"

#include <cmath>

namespace syncyte {

// Least squares, by damped Gauss-Newton steps, to a curve that is 1 up to min_dist and then falls
// exponentially.
UmapCurve UmapCurve::fitted(double min_dist) {
  constexpr int n_points = 300;
  UmapCurve curve;
  for (int step = 0; step < 100; ++step) {
    double aa = 0;
    double ab = 0;
    double bb = 0;
    double a_error = 0;
    double b_error = 0;
    for (int i = 1; i < n_points; ++i) {
      const double d = 3.0 * i / (n_points - 1);
      const double likeness = 1 / (1 + curve.a * std::pow(d, 2 * curve.b));
      const double error = (d < min_dist ? 1 : std::exp(min_dist - d)) - likeness;
      const double by_log_a = -likeness * (1 - likeness);
      const double by_b = by_log_a * 2 * std::log(d);
      aa += by_log_a * by_log_a;
      ab += by_log_a * by_b;
      bb += by_b * by_b;
      a_error += by_log_a * error;
      b_error += by_b * error;
    }
    const double damped = 0.5 / (aa * bb - ab * ab);
    curve.a *= std::exp(damped * (bb * a_error - ab * b_error));
    curve.b += damped * (aa * b_error - ab * a_error);
  }
  // So that the last bits of the library's functions do not reach the layout.
  return {std::round(curve.a * 1e6) / 1e6, std::round(curve.b * 1e6) / 1e6};
}

}  // namespace syncyte
