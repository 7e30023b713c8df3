#pragma once

#include "graph/scores/scores.hpp"
#include "graph/umap/umap.hpp"
#include "report/cell_sample.hpp"

namespace syncyte {

// What the report shows of the cells.
struct CellSurvey {
  CellSample sample;  // without its latent
  std::vector<PlanePoint> layout;
  IntegrationScores scores;
  std::string failure;  // why there is none of that

  // The columns that were scored; null where there is none.
  const SampledColumn* batches() const;
  const SampledColumn* labels() const;
};

// Collective over the world; only the first rank's result is whole. A failure is warned of, and not thrown.
CellSurvey survey_cells(const RunOutput& output, Index seed);

}  // namespace syncyte
