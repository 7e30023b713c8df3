"""Figures for each gene, from the counts alone. Each keyword is the program's option of that name."""

from collections.abc import Sequence
from typing import Literal

import anndata
import pandas as pd

from ._command import run_command
from ._options import Cells, Data, Genes, GeneSets, Label, Labels, Names, PathLike, Tables
from .results import read_table


def markers(
    data: Data,
    out: PathLike | None = None,
    *,
    groupby: Names,
    ranks: int | Literal["auto"] | None = None,
    launcher: str | Sequence[str] | None = None,
    overwrite: bool | None = None,
    groups: Labels | None = None,
    reference: Label | None = None,
    within: Names | None = None,
    method: Literal["wilcoxon", "t-test"] | None = None,
    tie_correct: bool | None = None,
    target_sum: float | None = None,
    n_genes: int | None = None,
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
    cells: Cells | None = None,
    min_genes: int | None = None,
    min_counts: float | None = None,
    max_genes: int | None = None,
    max_counts: float | None = None,
    qc_vars: GeneSets | None = None,
    sample_key: Names | None = None,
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
) -> pd.DataFrame:
    """Tests every gene between groups of cells, and gives the table of scanpy's `rank_genes_groups_df`.

    `out` also keeps the table as CSV. The other arguments are as in `train`; `syncyte markers --help`
    explains them.
    """
    return run_command(
        "markers", locals(), lambda path: read_table(path, ["group", "names", "within"]).reset_index()
    )


def pseudobulk(
    data: Data,
    out: PathLike | None = None,
    *,
    groupby: Names,
    ranks: int | Literal["auto"] | None = None,
    launcher: str | Sequence[str] | None = None,
    overwrite: bool | None = None,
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
    categorical_covariate_keys: Names | None = None,
    continuous_covariate_keys: Names | None = None,
    labels_key: str | None = None,
    size_factor_key: str | None = None,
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
) -> anndata.AnnData:
    """Sums the counts of each group of cells. Its obs has the columns that are constant within the groups.

    `out` also keeps the sums as h5ad. The other arguments are as in `train`.
    """
    return run_command("pseudobulk", locals(), anndata.read_h5ad)


def genes(
    data: Data,
    out: PathLike | None = None,
    *,
    ranks: int | Literal["auto"] | None = None,
    launcher: str | Sequence[str] | None = None,
    overwrite: bool | None = None,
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
    categorical_covariate_keys: Names | None = None,
    continuous_covariate_keys: Names | None = None,
    labels_key: str | None = None,
    size_factor_key: str | None = None,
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
) -> pd.DataFrame:
    """Ranks the genes by Seurat v3, and gives the table of scanpy's `highly_variable_genes`.

    `out` also keeps the table as CSV. The other arguments are as in `train`.
    """
    return run_command("genes", locals(), lambda path: read_table(path, ["gene"]))
