"""Prints scib-metrics' scores of each .npz file named, as JSON. With --benchmark, those of `compare`."""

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


def benchmark(latent, batches, labels):
    near = neighbours(latent)
    clusters = scib_metrics.nmi_ari_cluster_labels_kmeans(latent, labels)
    return {
        "isolated_labels": scib_metrics.isolated_labels(latent, labels, batches),
        "kmeans_nmi": clusters["nmi"],
        "kmeans_ari": clusters["ari"],
        "silhouette_label": scib_metrics.silhouette_label(latent, labels),
        "clisi": scib_metrics.clisi_knn(near, labels),
        "bras": scib_metrics.bras(latent, labels, batches),
        "ilisi": scib_metrics.ilisi_knn(near, batches),
        "graph_connectivity": scib_metrics.graph_connectivity(near.subset_neighbors(15), labels),
        "pcr": scib_metrics.utils.principal_component_regression(latent, batches, categorical=True),
    }


if __name__ == "__main__":
    score, paths = (benchmark, sys.argv[2:]) if sys.argv[1] == "--benchmark" else (scores, sys.argv[1:])
    json.dump([score(**np.load(path)) for path in paths], sys.stdout, default=float)
