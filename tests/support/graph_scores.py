"""Measures of neighbours, clusters and layouts, which need neither syncyte nor its peers."""

import numpy as np
from scipy import sparse, spatial, stats
from sklearn.neighbors import NearestNeighbors


def some_cells(n, most):
    return np.random.default_rng(0).permutation(n)[:most]


def exact_neighbours(points, cells, k):
    """The k nearest others of each of these cells."""
    search = NearestNeighbors(algorithm="brute" if points.shape[1] > 3 else "kd_tree").fit(
        points.astype(float)
    )
    return search.kneighbors(points[cells].astype(float), k + 1, return_distance=False)[:, 1:]


def shared(found, wanted):
    """For each row of `wanted`, the share of it that is in that row of `found`."""
    return (found[:, :, None] == wanted[:, None, :]).any(1).mean(1)


def modularity(graph, clusters, resolution=1):
    members = sparse.csr_matrix((np.ones(len(clusters)), (np.arange(len(clusters)), clusters)))
    between = members.T @ graph.astype(float) @ members
    between /= between.sum()
    return between.diagonal().sum() - resolution * (np.asarray(between.sum(1)) ** 2).sum()


def layout_scores(latent, clusters):
    """A function of a layout. It gives the share of a cell's 15 nearest that stay among its nearest in the
    plane, and the rank correlation of the distances between the clusters' means.

    In a large set few of 15 stay among 15, so the plane's neighbourhood is at least 0.1% of the cells.
    """
    cells = some_cells(len(latent), 5000)
    wanted = exact_neighbours(latent, cells, 15)

    def between_clusters(points):
        return spatial.distance.pdist([points[clusters == each].mean(0) for each in np.unique(clusters)])

    distances = between_clusters(latent)

    def score(layout):
        kept = shared(exact_neighbours(layout, cells, max(15, len(latent) // 1000)), wanted).mean()
        return kept, stats.spearmanr(distances, between_clusters(layout))[0]

    return score
