"""How good a trained model is, by scvi-tools, scikit-learn and scib-metrics."""

import functools
import logging

import anndata
import numpy as np
import scanpy
import scib_metrics
from scib_metrics.nearest_neighbors import NeighborsResults
from sklearn.neighbors import NearestNeighbors

from bench import common
from support import commands, peer

HELD_OUT_CELLS = 5000
NEIGHBOUR_CELLS = 30_000
SCIB_CELLS = 5000
RARE_SHARE = 0.01
LEAST_PSEUDOBULK_COUNTS = 20

logging.getLogger("scib_metrics").setLevel(logging.ERROR)


def sample(cells, limit):
    return np.sort(np.random.default_rng(0).permutation(cells)[:limit])


@functools.cache
def opened(path):
    return anndata.read_h5ad(path, backed="r")


def counts_of(path, cells):
    return opened(path)[cells].to_memory()


def labelled(path, limit):
    return sample(np.flatnonzero(opened(path).obs["cell_type"] != "unknown"), limit)


def held_out_elbo(run, path):
    cells = sample(np.flatnonzero(run.adata.obs["split"] == "validation"), HELD_OUT_CELLS)
    return peer.elbo(peer.load(run, counts_of(path, cells)))


def neighbour_scores(latent, path):
    cells = labelled(path, NEIGHBOUR_CELLS)
    return peer.neighbour_scores(latent[cells], opened(path).obs.iloc[cells], rare_share=RARE_SHARE)


@functools.cache
def unintegrated(path):
    adata = counts_of(path, labelled(path, SCIB_CELLS))
    scanpy.pp.normalize_total(adata)
    return scanpy.pp.pca(scanpy.pp.log1p(adata.X).toarray())


def scib_scores(latent, path):
    """The metrics and the total of scib-metrics' Benchmarker, with exact neighbours."""
    cells = labelled(path, SCIB_CELLS)
    latent = latent[cells]
    labels, batches = (
        np.unique(opened(path).obs[key].cat.codes.to_numpy()[cells], return_inverse=True)[1]
        for key in ("cell_type", "batch")
    )
    distances, indices = NearestNeighbors(n_neighbors=90).fit(latent).kneighbors(latent)
    nearest = NeighborsResults(indices, distances).subset_neighbors
    biology = scib_metrics.nmi_ari_cluster_labels_kmeans(latent, labels) | {
        "isolated": scib_metrics.isolated_labels(latent, labels, batches),
        "silhouette": scib_metrics.silhouette_label(latent, labels),
        "clisi": scib_metrics.clisi_knn(nearest(90), labels),
    }
    if batches.max() == 0:
        return biology | {"scib": np.mean(list(biology.values()))}
    correction = {
        "bras": scib_metrics.bras(latent, labels, batches),
        "ilisi": scib_metrics.ilisi_knn(nearest(90), batches),
        "kbet": scib_metrics.kbet_per_label(nearest(50), batches, labels),
        "connectivity": scib_metrics.graph_connectivity(nearest(15), labels),
        "pcr": scib_metrics.pcr_comparison(unintegrated(path), latent, batches, categorical=True),
    }
    total = 0.6 * np.mean(list(biology.values())) + 0.4 * np.mean(list(correction.values()))
    return biology | correction | {"scib": total}


def fold_change_agreement(run, path):
    """The correlation of de's fold changes with those of the raw pseudobulk means, over the genes with enough
    counts on both sides: a mean over the five largest types, each against the rest."""
    sizes = opened(path).obs["cell_type"].value_counts()
    types = list(sizes.index.drop("unknown", errors="ignore")[:5])
    options = {"groupby": "cell_type", "group1": types, "mode": "change", "n_samples_overall": 2000}
    table = commands.de(run, path, common.WORK / f"{run.path.name}.csv", overwrite=True, **options)
    correlations = []
    for name, rows in table.groupby("group1"):
        counts = np.minimum(rows["raw_mean1"] * sizes[name], rows["raw_mean2"] * (sizes.sum() - sizes[name]))
        rows = rows[counts >= LEAST_PSEUDOBULK_COUNTS]
        raw = np.log2(rows["raw_normalized_mean1"] / rows["raw_normalized_mean2"])
        correlations.append(np.corrcoef(raw, rows["lfc_mean"])[0, 1])
    return np.mean(correlations)
