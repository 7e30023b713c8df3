"""scVI for large atlases: a thin layer over the syncyte program.

run = syncyte.train(adata, batch_key="donor")
adata.obsm["X_scVI"] = run.latent
"""

import importlib.metadata

from ._doublets import doublets
from .accelerate import accelerate
from .errors import InputError, NotInstalledError, StoppedError, SyncyteError, SyncyteWarning
from .expression import genes, markers, pseudobulk
from .graph import cluster
from .many import compare, train_many
from .queries import de, embed
from .results import Atlas, Clusters, Comparison, Doublets, Embedding, Quality, Run, Runs
from .study import atlas, export, qc
from .tools import doctor, inspect, pack, simulate
from .training import annotate, map, train

__all__ = [
    "Atlas",
    "Clusters",
    "Comparison",
    "Doublets",
    "Embedding",
    "InputError",
    "NotInstalledError",
    "Quality",
    "Run",
    "Runs",
    "StoppedError",
    "SyncyteError",
    "SyncyteWarning",
    "accelerate",
    "annotate",
    "atlas",
    "cluster",
    "compare",
    "de",
    "doctor",
    "doublets",
    "embed",
    "export",
    "genes",
    "inspect",
    "map",
    "markers",
    "pack",
    "pseudobulk",
    "qc",
    "simulate",
    "train",
    "train_many",
]

try:
    __version__ = importlib.metadata.version("syncyte")
except importlib.metadata.PackageNotFoundError:
    __version__ = "not installed"
