"""Doublets by SOLO. Each keyword is the program's option of that name."""

from collections.abc import Sequence
from typing import Literal

from ._command import run_command
from ._options import Cells, Data, GeneSets, Names, PathLike, Tables
from .results import Doublets


def doublets(
    model: PathLike,
    data: Data,
    out: PathLike | None = None,
    *,
    ranks: int | Literal["auto"] | None = None,
    launcher: str | Sequence[str] | None = None,
    overwrite: bool | None = None,
    save_classifiers: bool | None = None,
    sample_key: Names | None = None,
    threshold: float | None = None,
    min_sample_cells: int | None = None,
    doublet_ratio: int | None = None,
    classifier: PathLike | None = None,
    schedule: Literal["auto", "fast", "scvi-tools"] | None = None,
    max_epochs: int | None = None,
    lr: float | None = None,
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
    threads: int | None = None,
    stall_timeout: str | None = None,
    max_memory: str | int | None = None,
    scratch: PathLike | None = None,
    engine: Literal["auto", "cpu", "cuda", "torch"] | None = None,
    device: str | int | Sequence[int] | None = None,
    resume: bool | None = None,
    checkpoint_every: str | None = None,
    max_time: str | None = None,
    report: bool | None = None,
    quiet: bool | None = None,
) -> Doublets:
    """Scores every cell as a doublet, by SOLO within each sample of `sample_key`.

    `model` is a `Run`, or a folder that syncyte or scvi-tools saved. The result's `obs` has `doublet_score`
    and `predicted_doublet`. The other arguments are as in `train`; `syncyte doublets --help` explains them.
    """
    return run_command("doublets", locals(), Doublets)
