"""Neighbours, clusters and a UMAP. Each keyword is the program's option of that name."""

from collections.abc import Iterable, Sequence
from typing import Literal

import anndata

from ._command import run_command
from ._options import Cells, Labels, Names, PathLike, Tables
from .results import Clusters


def cluster(
    data: anndata.AnnData | PathLike,
    out: PathLike | None = None,
    *,
    ranks: int | Literal["auto"] | None = None,
    launcher: str | Sequence[str] | None = None,
    overwrite: bool | None = None,
    use_rep: str | None = None,
    n_neighbors: int | None = None,
    resolution: float | Iterable[float] | None = None,
    restrict_to: str | None = None,
    restrict_categories: Labels | None = None,
    umap: bool | None = None,
    min_dist: float | None = None,
    seed: int | None = None,
    modality: str | None = None,
    encoding: str | None = None,
    obs: Tables | None = None,
    listed_only: bool | None = None,
    cells: Cells | None = None,
    batch_key: Names | None = None,
    resume: bool | None = None,
    checkpoint_every: str | None = None,
    max_time: str | None = None,
    report: bool | None = None,
    threads: int | None = None,
    stall_timeout: str | None = None,
    max_memory: str | int | None = None,
    scratch: PathLike | None = None,
    quiet: bool | None = None,
) -> Clusters:
    """Finds every cell's neighbours, its Leiden cluster and its place in a UMAP.

    `data` is a `Run`, an AnnData with an embedding in `obsm`, or the path of either. It is never changed; the
    result's `add_to(adata)` copies the results into an AnnData. The other arguments are as in `train`;
    `syncyte cluster --help` explains them.
    """
    return run_command("cluster", locals(), Clusters)
