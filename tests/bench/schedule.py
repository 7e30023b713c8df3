"""Under scvi-tools' schedule: how the rate should follow K, and an atlas's length and final KL weight."""

import argparse
import functools

import anndata
import pandas as pd
import scib_metrics
from scib_metrics.nearest_neighbors import NeighborsResults
from sklearn.neighbors import NearestNeighbors

from bench import common
from bench.model_scores import sample
from support import inputs, peer

ATLASES = {"atlas": {"cells": 1_000_000, "genes": 500}, "brain": {"cells": 1_000_000, "genes": 2000}}
REAL_EPOCHS = 40
SCORED_CELLS = 20_000
SCIB_CELLS = 5000
DIGITS = {"elbo": 1, "accuracy": 3, "mixing": 2, "NMI": 3, "label silhouette": 3, "iLISI": 3, "BRAS": 3}


def source(name):
    return common.simulated(**ATLASES[name]) if name in ATLASES else common.real(name)


@functools.cache
def scored_cells(name):
    adata = anndata.read_h5ad(source(name), backed="r")
    return adata[sample(adata.n_obs, SCORED_CELLS)].to_memory()


def scib_scores(latent, obs):
    chosen = sample(len(latent), SCIB_CELLS)
    latent = latent[chosen]
    labels, batches = (obs[key].cat.codes.to_numpy()[chosen] for key in ("cell_type", "batch"))
    distances, indices = NearestNeighbors(n_neighbors=90).fit(latent).kneighbors(latent)
    return {
        "NMI": scib_metrics.nmi_ari_cluster_labels_kmeans(latent, labels)["nmi"],
        "label silhouette": scib_metrics.silhouette_label(latent, labels),
        "iLISI": scib_metrics.ilisi_knn(NeighborsResults(indices, distances), batches),
        "BRAS": scib_metrics.bras(latent, labels, batches),
    }


def trial(name, label, seeds=1, **options):
    model = inputs.BRAIN if name in ATLASES else common.REAL_MODEL | {"max_epochs": REAL_EPOCHS}
    rows = []
    for seed in range(seeds):
        run = common.train(source(name), seed=seed, threads=1, schedule="scvi-tools", **model | options)
        trained = peer.load(run, scored_cells(name))
        rows.append(
            peer.scores(trained) | scib_scores(trained.get_latent_representation(), trained.adata.obs)
        )
    means = pd.DataFrame(rows).astype(float).mean()
    common.row(
        name,
        label,
        run.facts["blocks_per_step"],
        f"{run.facts['steps']:,}",
        f"{run.facts['learning_rate']:.3g}",
        seeds,
        *(f"{means[score]:.{digits}f}" for score, digits in DIGITS.items()),
    )


def ramp(name, epochs, weight=1):
    """The schedule of an atlas, at K = 1: the KL weight rises over half of the steps."""
    n_cells = anndata.read_h5ad(source(name), backed="r").n_obs
    steps = epochs * -(-round(0.9 * n_cells) // 128)
    return {"max_epochs": epochs, "n_steps_kl_warmup": steps // 2, "max_kl_weight": weight}


def blocks():
    """The default options at each K."""
    for name in common.REAL_SETS:
        for k in [1, 2, 4, 8, 16, 32]:
            trial(name, "default", seeds=3 if k in (1, 8) else 1, blocks_per_step=k)


def rule():
    """Other rules for the rate, at K = 8."""
    for name in common.REAL_SETS:
        for label, rate in [("fixed", 0.001), ("square root", 0.001 * 8**0.5)]:
            trial(name, label, blocks_per_step=8, lr=rate)
        trial(name, "linear", seeds=3, blocks_per_step=8, lr=0.008, n_steps_lr_warmup=24)
        trial(name, "default, no warm-up", blocks_per_step=8, n_steps_lr_warmup=0)


def cap():
    """The highest rate, at K = 64."""
    for rate in [0.001, 0.008, 0.016, 0.032, 0.064]:
        trial("atlas", "rate given", blocks_per_step=64, lr=rate, n_steps_lr_warmup=50)


def million():
    """The default options on a million cells."""
    for name, k in [("atlas", 1), ("atlas", 16), ("atlas", 64), ("brain", 1), ("brain", 64)]:
        trial(name, "default", blocks_per_step=k)


def length():
    trial("atlas", "1 epoch at KL weight 0", max_epochs=1)
    for epochs in [1, 3, 20]:
        trial("atlas", f"epochs: {epochs}", **ramp("atlas", epochs))


def kl():
    for name in [*common.REAL_SETS, "atlas"]:
        for weight in [0.1, 0.3, 1]:
            trial(name, f"KL to {weight}", **ramp(name, 3 if name == "atlas" else REAL_EPOCHS, weight))


def main():
    parts = {part.__name__: part for part in [blocks, rule, million, cap, length, kl]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    for name in parser.parse_args().parts:
        common.heading("Data", "Schedule", "K", "Steps", "Rate", "Seeds", *DIGITS)
        parts[name]()


if __name__ == "__main__":
    main()
