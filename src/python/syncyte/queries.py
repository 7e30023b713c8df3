"""The commands that apply a trained model. Each keyword is the program's option of that name."""

from collections.abc import Sequence
from typing import Literal

import pandas as pd

from ._command import run_command
from ._options import Cells, Data, Genes, GeneSets, Label, Labels, Names, PathLike, Tables
from .results import Embedding, read_table


def embed(
    model: PathLike,
    data: Data,
    out: PathLike | None = None,
    *,
    ranks: int | Literal["auto"] | None = None,
    launcher: str | Sequence[str] | None = None,
    overwrite: bool | None = None,
    minify: bool | None = None,
    normalized: bool | None = None,
    gene_list: Genes | None = None,
    transform_batch: Labels | None = None,
    library_size: float | Literal["latent"] | None = None,
    n_samples: int | None = None,
    groupby: Names | None = None,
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
    protein_expression_obsm_key: str | None = None,
    protein_names_uns_key: str | None = None,
    protein_modality: str | None = None,
    protein_layer: str | None = None,
    threads: int | None = None,
    stall_timeout: str | None = None,
    device: str | int | Sequence[int] | None = None,
    max_memory: str | int | None = None,
    scratch: PathLike | None = None,
    quiet: bool | None = None,
) -> Embedding:
    """Gives any cells a model's latent, its labels if it is scANVI, and with `normalized` their expression.

    `model` is a `Run`, or a folder that syncyte or scvi-tools saved. `out` is an h5ad file. totalVI also
    gives the result's `denoised_protein`. The other arguments are as in `train`; `syncyte embed --help`
    explains them.
    """
    return run_command("embed", locals(), Embedding)


def de(
    model: PathLike,
    data: Data,
    out: PathLike | None = None,
    *,
    groupby: Names,
    ranks: int | Literal["auto"] | None = None,
    launcher: str | Sequence[str] | None = None,
    overwrite: bool | None = None,
    group1: Labels | None = None,
    group2: Label | None = None,
    within: Names | None = None,
    mode: Literal["vanilla", "change"] | None = None,
    delta: float | None = None,
    fdr_target: float | None = None,
    batch_correction: bool | None = None,
    n_samples_overall: int | None = None,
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
    protein_expression_obsm_key: str | None = None,
    protein_names_uns_key: str | None = None,
    protein_modality: str | None = None,
    protein_layer: str | None = None,
    threads: int | None = None,
    stall_timeout: str | None = None,
    device: str | int | Sequence[int] | None = None,
    max_memory: str | int | None = None,
    scratch: PathLike | None = None,
    quiet: bool | None = None,
) -> pd.DataFrame:
    """Tests genes between groups of cells, and gives the table of scvi-tools' `differential_expression`.

    `model` is a `Run`, or a folder that syncyte or scvi-tools saved. `out` also keeps the table as CSV. The
    other arguments are as in `train`; `syncyte de --help` explains them.
    """
    return run_command(
        "de", locals(), lambda path: read_table(path, ["gene", "comparison", "group1", "group2", "within"])
    )
