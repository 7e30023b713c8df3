"""From raw counts to a shared atlas. Each keyword is the program's option of that name."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from ._command import run_command
from ._options import Cells, Data, Genes, GeneSets, Names, PathLike, Tables
from .results import Atlas, Quality


def atlas(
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
    cells: Cells | None = None,
    min_genes: int | None = None,
    min_counts: float | None = None,
    max_genes: int | None = None,
    max_counts: float | None = None,
    qc_vars: GeneSets | None = None,
    sample_key: Names | None = None,
    n_mads: float | None = None,
    n_top_genes: int | None = None,
    hvg_batch_key: Names | None = None,
    hvg_flavor: Literal["seurat_v3", "seurat_v3_paper"] | None = None,
    span: float | None = None,
    min_cells: int | None = None,
    gene_mask: str | None = None,
    gene_list: Genes | None = None,
    exclude_genes: Genes | None = None,
    include_genes: Genes | None = None,
    n_hidden: int | None = None,
    n_latent: int | None = None,
    n_layers: int | None = None,
    dispersion: Literal["gene", "gene-batch", "gene-label", "gene-cell"] | None = None,
    gene_likelihood: Literal["zinb", "nb", "poisson", "normal"] | None = None,
    schedule: Literal["auto", "fast", "scvi-tools"] | None = None,
    max_epochs: int | None = None,
    blocks_per_step: int | None = None,
    seed: int | None = None,
    doublets: bool | None = None,
    doublet_threshold: float | None = None,
    n_neighbors: int | None = None,
    resolution: float | Iterable[float] | None = None,
    min_dist: float | None = None,
    method: Literal["wilcoxon", "t-test"] | None = None,
    tie_correct: bool | None = None,
    target_sum: float | None = None,
    n_genes: int | None = None,
    device: str | int | Sequence[int] | None = None,
    resume: bool | None = None,
    checkpoint_every: str | None = None,
    max_time: str | None = None,
    report: bool | None = None,
    threads: int | None = None,
    stall_timeout: str | None = None,
    max_memory: str | int | None = None,
    scratch: PathLike | None = None,
    quiet: bool | None = None,
) -> Atlas:
    """Goes from raw counts to a clustered atlas: QC, genes, scVI, doublets, clusters, a UMAP and markers.

    Called again with the same files and `out`, it redoes only what the changed keywords affect. The arguments
    are as in `train`; `syncyte atlas --help` explains them.
    """
    return run_command("atlas", locals(), Atlas)


def qc(
    data: Data,
    out: PathLike | None = None,
    *,
    ranks: int | Literal["auto"] | None = None,
    launcher: str | Sequence[str] | None = None,
    overwrite: bool | None = None,
    cells: Cells | None = None,
    min_genes: int | None = None,
    min_counts: float | None = None,
    max_genes: int | None = None,
    max_counts: float | None = None,
    qc_vars: GeneSets | None = None,
    sample_key: Names | None = None,
    n_mads: float | None = None,
    min_cells: int | None = None,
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
    report: bool | None = None,
    threads: int | None = None,
    stall_timeout: str | None = None,
    max_memory: str | int | None = None,
    scratch: PathLike | None = None,
    quiet: bool | None = None,
) -> Quality:
    """Measures every cell and gene as scanpy's `calculate_qc_metrics` does, and marks the outliers.

    `qc_vars` names columns of var, or maps the name of each set to its genes or to a pattern. The other
    arguments are as in `train`; `syncyte qc --help` explains them.
    """
    return run_command("qc", locals(), Quality)


def export(
    data: Data,
    out: PathLike,
    *,
    ranks: int | Literal["auto"] | None = None,
    launcher: str | Sequence[str] | None = None,
    overwrite: bool | None = None,
    compress: bool | None = None,
    sample: int | None = None,
    stratify: Names | None = None,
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
) -> Path:
    """Writes the chosen cells' counts, with their columns and the embeddings of any run in `obs`.

    `out` ends with .h5ad, with .zarr, or with .h5 for a 10x file. The other arguments are as in `train`;
    `syncyte export --help` explains them.
    """
    return run_command("export", locals(), Path)
