#pragma once

#include <optional>
#include <span>
#include <vector>

namespace syncyte {

// Cleveland's loess of degree 2, with no robustness passes, at each x. Like the netlib code that R and
// scikit-misc run, it fits at a few knots and interpolates. Nothing if a local fit is singular, as when most
// of a neighbourhood shares one or two values of x.
std::optional<std::vector<double>> fit_loess(std::span<const double> x, std::span<const double> y,
                                             double span);

}  // namespace syncyte
