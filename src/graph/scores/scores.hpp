#pragma once

#include <optional>

#include "graph/scores/workers.hpp"

namespace syncyte {

// As scib-metrics defines and scales them: from 0 to 1, and higher is better. One is absent where the cells
// have too few batches or labels for it.
struct IntegrationScores {
  std::optional<double> ilisi;
  std::optional<double> ilisi_if_mixed;  // with the batches shuffled, which is what perfect mixing would give
  std::optional<double> silhouette_batch;
  std::optional<double> clisi;
  std::optional<double> silhouette_label;
  std::optional<double> isolated_labels;
  std::optional<double> graph_connectivity;
};

// Codes are small, and -1 where a cell has none. A list of them is empty if no cell has one.
struct ScoredCells {
  std::span<const float> latent;  // [cells, n_latent]
  Index n_latent;
  std::span<const std::int32_t> batches;
  std::span<const std::int32_t> labels;
};

// Collective. The scores that need labels are of the labelled cells alone.
IntegrationScores score_integration(const ScoredCells& cells, std::uint64_t key,
                                    const ReportWorkers& workers);

}  // namespace syncyte
