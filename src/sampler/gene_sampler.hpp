#pragma once

#include <vector>

#include "cells/gene_sample.hpp"

namespace syncyte {

// Most genes of a whole transcriptome are nearly all zeros, and cost a step as much as any others. This puts
// genes of like activity in the same panels, and takes a quiet panel in only some of the steps.
class GeneSampler {
 public:
  // `activity` is, for each gene, in proportion to what it adds to the variance of a cell's gradient. Leaving
  // panels out multiplies that variance by up to 1 + `added_variance`.
  GeneSampler(std::span<const Index> activity, double added_variance, Index seed);

  // For ParameterLayout::gene_places.
  const std::vector<std::int32_t>& places() const { return places_; }
  // By panel, that of being in a step.
  const std::vector<double>& chances() const { return chances_; }
  double mean_chance() const;

  // It is the same on every rank, and lasts until the next call. Allocates nothing.
  GeneSample step(Index number);

 private:
  Index seed_;
  std::vector<std::int32_t> places_;
  std::vector<double> chances_;
  std::vector<float> weights_;
  std::vector<std::uint8_t> learns_;
};

}  // namespace syncyte
