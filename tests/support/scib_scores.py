"""Prints scib-metrics' scores of each .npz file named, as JSON."""

import json
import sys

import numpy as np
import scib_metrics
from scib_metrics.nearest_neighbors import NeighborsResults
from sklearn.neighbors import NearestNeighbors


def neighbours(latent):
    search = NearestNeighbors(n_neighbors=min(90, len(latent)), algorithm="kd_tree").fit(latent)
    distances, indices = search.kneighbors(latent)
    return NeighborsResults(indices, distances)


def scores(latent, batches, labels):
    known = labels >= 0
    return {
        "ilisi": scib_metrics.ilisi_knn(neighbours(latent), batches),
        "ilisi_if_mixed": scib_metrics.ilisi_knn(
            neighbours(latent), np.random.default_rng(0).permutation(batches)
        ),
        "silhouette_batch": scib_metrics.silhouette_batch(latent[known], labels[known], batches[known]),
        "clisi": scib_metrics.clisi_knn(neighbours(latent[known]), labels[known]),
        "silhouette_label": scib_metrics.silhouette_label(latent[known], labels[known]),
    }


if __name__ == "__main__":
    json.dump([scores(**np.load(path)) for path in sys.argv[1:]], sys.stdout, default=float)
