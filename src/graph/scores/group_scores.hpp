#pragma once

#include "graph/scores/scores.hpp"

// The scores of scib-metrics that need only the groups' sums. Every cell has a batch, and may lack a label.
namespace syncyte {

// The share of the embedding's variance that the batches explain: its principal component regression.
double variance_of_batches(const ScoredCells& cells);

// The batch-removal-adapted silhouette, by cosine distance. Nothing if no label has several batches.
std::optional<double> bras(const ScoredCells& cells);

struct ClusterAgreement {
  double nmi = 0;
  double ari = 0;
};
// Of the labels with as many clusters of k-means, as the mean over several starts. Nothing with under two
// labels.
std::optional<ClusterAgreement> kmeans_agreement(const ScoredCells& cells, std::uint64_t key,
                                                 ThreadTeam& team);

}  // namespace syncyte
