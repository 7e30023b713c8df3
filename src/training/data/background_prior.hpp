#pragma once

#include "core/thread_team.hpp"
#include "dataset/cell_columns.hpp"

// Where totalVI's prior of the proteins' background starts, as scvi-tools estimates it.
namespace syncyte {

// A normal distribution of ln(background).
struct BackgroundPrior {
  double mean = 0;
  double scale = 0.05;
};

// The lower of two normal distributions that are fitted to some values, as scikit-learn's GaussianMixture
// fits them. It sorts the values.
BackgroundPrior lower_component(std::span<double> values);

// By batch: the mean of that over ln(1 + count) in each of a hundred cells.
std::vector<BackgroundPrior> measure_background(const CellColumns& columns, Index seed, ThreadTeam& team);

}  // namespace syncyte
