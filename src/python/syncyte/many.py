"""Many models on one copy of the counts, and their comparison."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import anndata

from ._command import run_command
from ._options import Data, Names, PathLike, Tables
from .errors import InputError
from .results import Comparison, Runs


def train_many(
    data: Data,
    out: PathLike,
    *,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    split_by: str | None = None,
    ranks_per_model: int | None = None,
    **options: Any,
) -> Runs:
    """Trains a model for each combination of the values in `sweep`, and for each category of `split_by`.

    `sweep` is as in `{"n_latent": [10, 30]}`. The other keywords are those of `train`. If a model fails, the
    others are finished before the error is raised, and `Runs(out)` opens them.
    """
    if not sweep and split_by is None:
        raise InputError("Neither sweep nor split_by is given. For one model, use train.")
    many = {"sweep": sweep, "split_by": split_by, "ranks_per_model": ranks_per_model}
    return run_command("train", {"data": data, "out": out, **many, **options}, Runs)


def compare(
    data: Data,
    out: PathLike | None = None,
    *,
    batch_key: Names,
    ranks: int | Literal["auto"] | None = None,
    launcher: str | Sequence[str] | None = None,
    overwrite: bool | None = None,
    labels_key: str | None = None,
    use_rep: str | None = None,
    obs: Tables | None = None,
    cells: str | None = None,
    sample: int | None = None,
    seed: int | None = None,
    baseline: bool | None = None,
    counts: Data | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    report: bool | None = None,
    threads: int | None = None,
    stall_timeout: str | None = None,
    max_memory: str | int | None = None,
    scratch: PathLike | None = None,
    quiet: bool | None = None,
) -> Comparison:
    """Scores the integration of several runs on the same cells, as scib-metrics does.

    `data` is a list of `Run`s, of AnnDatas with an embedding, or of their paths; or it is a `Runs`. If they
    were trained on an AnnData, give that as `counts` for the unintegrated baseline.
    """
    if isinstance(counts, str | os.PathLike | anndata.AnnData):
        counts = [counts]
    return run_command("compare", locals(), Comparison)
