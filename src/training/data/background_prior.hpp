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

// Two normal distributions that are fitted to some values of ln(1 + count).
struct TwoLevels {
  BackgroundPrior lower;
  double upper_mean = 0;
  double lower_share = 0.5;
};

// As scikit-learn's GaussianMixture fits them. It sorts the values.
TwoLevels fit_two_levels(std::span<double> values);

// For each protein, from up to a thousand cells that have it.
std::vector<TwoLevels> measure_levels(const CellColumns& columns, Index seed, ThreadTeam& team);

// By batch: the mean of the lower level among the proteins of each of a hundred cells.
std::vector<BackgroundPrior> measure_background(const CellColumns& columns, Index seed, ThreadTeam& team);

}  // namespace syncyte
