"""scVI for large atlases: a thin layer over the syncyte program.

run = syncyte.train(adata, batch_key="donor")
adata.obsm["X_scVI"] = run.latent
"""

import importlib.metadata

from ._doublets import doublets
from .errors import InputError, NotInstalledError, StoppedError, SyncyteError, SyncyteWarning
from .expression import genes, markers, pseudobulk
from .graph import cluster
from .queries import de, embed
from .results import Atlas, Clusters, Doublets, Embedding, Quality, Run
from .study import atlas, export, qc
from .training import annotate, map, train

__all__ = [
    "Atlas",
    "Clusters",
    "Doublets",
    "Embedding",
    "InputError",
    "NotInstalledError",
    "Quality",
    "Run",
    "StoppedError",
    "SyncyteError",
    "SyncyteWarning",
    "annotate",
    "atlas",
    "cluster",
    "de",
    "doublets",
    "embed",
    "export",
    "genes",
    "map",
    "markers",
    "pseudobulk",
    "qc",
    "train",
]

try:
    __version__ = importlib.metadata.version("syncyte")
except importlib.metadata.PackageNotFoundError:
    __version__ = "not installed"
