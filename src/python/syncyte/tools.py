"""The commands around an analysis. Each keyword is the program's option of that name."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from ._command import ask_command, run_command
from ._options import Cells, Data, Genes, GeneSets, Names, PathLike, Tables


def inspect(
    data: Data, *, nodes: int | Iterable[int] | None = None, ranks_per_node: int | None = None, **options: Any
) -> dict[str, Any]:
    """The inputs' shape, matrices and columns, and the memory that training would take.

    The other keywords are those of `train`.
    """
    own = {"data": data, "nodes": nodes, "ranks_per_node": ranks_per_node}
    return dict(ask_command("inspect", own | options))


def doctor(
    data: PathLike | Sequence[PathLike] = (),
    out: PathLike | None = None,
    *,
    ranks: int | Literal["auto"] | None = None,
    launcher: str | Sequence[str] | None = None,
    layout: bool | None = None,
    benchmark: bool | None = None,
    scratch: PathLike | None = None,
    device: str | int | Sequence[int] | None = None,
    threads: int | None = None,
    stall_timeout: str | None = None,
    quiet: bool | None = None,
) -> pd.DataFrame:
    """A row for each check of what a job would find on these ranks; `syncyte doctor --help` explains them."""
    return pd.DataFrame(ask_command("doctor", locals()))


def pack(
    data: Data,
    out: PathLike,
    *,
    ranks: int | Literal["auto"] | None = None,
    launcher: str | Sequence[str] | None = None,
    overwrite: bool | None = None,
    seed: int | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    modality: str | None = None,
    genome: str | None = None,
    genes_in: Literal["rows", "columns"] | None = None,
    encoding: str | None = None,
    gene_key: Names | None = None,
    obs: Tables | None = None,
    listed_only: bool | None = None,
    index_unique: str | None = None,
    allow_non_counts: bool | None = None,
    join: Literal["inner", "outer"] | None = None,
    batch_key: Names | None = None,
    labels_key: str | None = None,
    size_factor_key: str | None = None,
    categorical_covariate_keys: Names | None = None,
    continuous_covariate_keys: Names | None = None,
    cells: Cells | None = None,
    min_genes: int | None = None,
    min_counts: float | None = None,
    max_genes: int | None = None,
    max_counts: float | None = None,
    qc_vars: GeneSets | None = None,
    sample_key: Names | None = None,
    train_cells: str | None = None,
    n_top_genes: int | None = None,
    hvg_batch_key: Names | None = None,
    hvg_flavor: Literal["seurat_v3", "seurat_v3_paper"] | None = None,
    span: float | None = None,
    min_cells: int | None = None,
    gene_mask: str | None = None,
    gene_list: Genes | None = None,
    exclude_genes: Genes | None = None,
    include_genes: Genes | None = None,
    threads: int | None = None,
    stall_timeout: str | None = None,
    max_memory: str | int | None = None,
    scratch: PathLike | None = None,
    quiet: bool | None = None,
) -> Path:
    """Saves the counts in a compact file, which loads quickly. The other arguments are as in `train`."""
    return run_command("pack", locals(), Path)


def simulate(
    out: PathLike,
    *,
    ranks: int | Literal["auto"] | None = None,
    launcher: str | Sequence[str] | None = None,
    overwrite: bool | None = None,
    gzip: bool | None = None,
    cells: int | None = None,
    genes: int | None = None,
    nonzeros_per_cell: float | None = None,
    batches: int | None = None,
    libraries: int | None = None,
    cell_types: int | None = None,
    lineages: int | None = None,
    rarest_share: float | None = None,
    seed: int | None = None,
    threads: int | None = None,
    stall_timeout: str | None = None,
    quiet: bool | None = None,
) -> Path:
    """Writes a simulated atlas as an h5ad file, with the columns batch, library and cell_type."""
    return run_command("simulate", locals() | {"cells": cells and str(cells)}, Path)
