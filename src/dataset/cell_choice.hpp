#pragma once

#include "dataset/cell_quality.hpp"

namespace syncyte {

// Applies the options that choose cells. Each call is collective over the world.
class CellChooser {
 public:
  // Does all that needs no counts.
  CellChooser(Obs& obs, const DataOptions& options, const DataContext& context);

  void choose_by_counts();

 private:
  void parse_condition();
  void keep_condition(const CellMarks& marks);
  void keep_within_limits();
  void keep_sample();

  Obs& obs_;
  const DataOptions& options_;
  const DataContext& context_;
  std::optional<CellQuality> quality_;  // if --cells names a metric that obs lacks
  std::optional<CellCondition> condition_;
};

}  // namespace syncyte
