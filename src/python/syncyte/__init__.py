"""scVI for large atlases: a thin layer over the syncyte program.

run = syncyte.train(adata, batch_key="donor")
adata.obsm["X_scVI"] = run.latent
"""

import importlib.metadata

from ._doublets import doublets
from .errors import InputError, NotInstalledError, StoppedError, SyncyteError, SyncyteWarning
from .graph import cluster
from .queries import de, embed
from .results import Clusters, Doublets, Embedding, Run
from .training import annotate, map, train

__all__ = [
    "Clusters",
    "Doublets",
    "Embedding",
    "InputError",
    "NotInstalledError",
    "Run",
    "StoppedError",
    "SyncyteError",
    "SyncyteWarning",
    "annotate",
    "cluster",
    "de",
    "doublets",
    "embed",
    "map",
    "train",
]

try:
    __version__ = importlib.metadata.version("syncyte")
except importlib.metadata.PackageNotFoundError:
    __version__ = "not installed"
