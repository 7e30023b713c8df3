"""The latents on which neighbours, Leiden and UMAP are timed and judged."""

import anndata
import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from bench import common, model_sets
from support import program


def real(name, width):
    """A real set's latent, with its cell types and batches."""
    run = common.WORK / f"latent-{name}-{width}"
    if not run.exists():
        program.train(model_sets.data(name), run, batch_key="batch", n_latent=width, report=False)
    return run / "latent.h5ad"


def grown(name, width, cells):
    """Simulated cells with a real latent's shape: each is drawn about a real cell, with the covariance of
    that cell's 50 neighbours. So types touch and fill as many dimensions as real ones do."""
    path = common.WORK / f"grown-{name}-{width}-{cells}.h5ad"
    if path.exists():
        return path
    source = anndata.read_h5ad(real(name, width))
    latent, random = source.obsm["X_scVI"], np.random.default_rng(0)
    nearest = NearestNeighbors(n_neighbors=50).fit(latent).kneighbors(return_distance=False)
    parents = random.integers(len(latent), size=cells)
    children = np.split(np.argsort(parents), np.cumsum(np.bincount(parents, minlength=len(latent)))[:-1])
    values = np.empty((cells, width), np.float32)
    for cell, own in enumerate(children):
        spread = (latent[nearest[cell]] - latent[nearest[cell]].mean(0)) / np.float32(np.sqrt(50))
        values[own] = latent[cell] + random.standard_normal((len(own), 50), np.float32) @ spread
    obs = source.obs[["batch", "cell_type"]].iloc[parents].set_axis(pd.RangeIndex(cells).astype(str))
    anndata.AnnData(obs=obs, obsm={"X_scVI": values}).write_h5ad(path)
    return path
