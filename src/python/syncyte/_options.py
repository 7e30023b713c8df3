"""The types of the arguments, and keywords as the program's options."""

import csv
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

import anndata
import numpy as np
import numpy.typing as npt
import pandas as pd

from ._counts import write_obs
from .errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = anndata.AnnData | PathLike | Sequence[anndata.AnnData | PathLike]
Names: TypeAlias = str | Iterable[str]
Genes: TypeAlias = PathLike | Iterable[str]
Table: TypeAlias = PathLike | pd.DataFrame | pd.Series
Tables: TypeAlias = Table | Sequence[Table]
Cells: TypeAlias = str | Sequence[bool] | npt.NDArray[np.bool_] | pd.Series
GeneSets: TypeAlias = Names | Mapping[str, Genes]
Label: TypeAlias = str | int | float | bool
Labels: TypeAlias = Label | Iterable[Label]
Stacks: TypeAlias = Literal["none", "encoder", "decoder", "both"]

LISTS = {
    "categorical_covariate_keys",
    "continuous_covariate_keys",
    "group1",
    "groups",
    "restrict_categories",
    "transform_batch",
}
JOINED_KEYS = {"batch_key", "hvg_batch_key", "gene_key", "groupby", "sample_key", "stratify", "within"}
REPEATED = {"counts", "obs", "qc_vars", "sweep"}
GENE_LISTS = {"gene_list", "include_genes", "exclude_genes"}
PATHS = {"classifier", "init_from", "reference_latent", "scratch"}


def path_word(path: PathLike) -> str:
    """An absolute path cannot be taken for an option, by the program or by a launcher."""
    text = os.fspath(path)
    if "://" in text or (text.startswith("@") and not os.path.exists(text)):
        return text
    return str(Path(os.path.expanduser(text)).absolute())


def _items(value: Any) -> list[str]:
    return [
        str(item)
        for item in (value if isinstance(value, Iterable) and not isinstance(value, str) else [value])
    ]


def _write_rows(rows: Iterable[Iterable[object]], path: Path) -> str:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)
    return str(path)


def _genes_text(genes: Genes, path: Path) -> str:
    """A pattern, or the path of a list, which is `path` if it has to be written."""
    if isinstance(genes, str) and set(genes) & set("^$*?[") and not os.path.exists(genes):
        return genes
    if isinstance(genes, str | os.PathLike):
        return path_word(genes)
    return _write_rows(([gene] for gene in _items(genes)), path)


def _mask_text(mask: Any, path: Path) -> str:
    """A Series keeps its names, against which the program checks the cells' order."""
    flags = np.asarray(mask)
    if flags.dtype != bool or flags.ndim != 1:
        raise InputError("cells is neither a condition nor a mask. Give True or False for each cell.")
    if isinstance(mask, pd.Series) and not isinstance(mask.index, pd.RangeIndex):
        return _write_rows(zip(mask.index, flags, strict=True), path)
    return _write_rows(zip(flags), path)


def _table_text(table: Any, path: Path) -> str:
    if isinstance(table, str | os.PathLike):
        return path_word(table)
    if not isinstance(table, pd.DataFrame | pd.Series):
        raise InputError(f"obs is a {type(table).__name__}. Give the path of a file, or a DataFrame.")
    write_obs(pd.DataFrame(table), path)
    return str(path)


def _repeated_texts(name: str, value: Any, folder: Path) -> list[str]:
    if name == "obs":
        tables = value if isinstance(value, list | tuple) else [value]
        return [_table_text(table, folder / f"obs{place}.h5ad") for place, table in enumerate(tables)]
    if name == "counts":
        return [path_word(path) for path in value]
    if not isinstance(value, Mapping):
        return _items(value)
    if name == "sweep":
        return [f"{key}={json.dumps(_items(values))}" for key, values in value.items()]
    return [f"{key}={_genes_text(value[key], folder / f'set{place}')}" for place, key in enumerate(value)]


def _text(name: str, value: Any, folder: Path) -> str | None:
    if name in PATHS and isinstance(value, str | os.PathLike):
        return path_word(value)
    if name in GENE_LISTS:
        return _genes_text(value, folder / name)
    if name == "cells" and not isinstance(value, str):
        return "@" + _mask_text(value, folder / name)
    if name in PATHS:
        raise InputError(f"{name} is a {type(value).__name__}. Give the path of a file.")
    if name in LISTS:
        return json.dumps(items) if (items := _items(value)) else None
    if name in JOINED_KEYS:
        columns = _items(value)
        if len(columns) > 1 and any("," in column for column in columns):
            raise InputError(
                f"{name} joins columns, and one of {columns} has a comma in its name. Rename it."
            )
        return ",".join(columns) or None
    if name in ("device", "nodes", "resolution"):
        return ",".join(_items(value))
    return str(value)


def option_words(options: Mapping[str, Any], folder: Path) -> list[str]:
    """None leaves an option at the program's default. Lists and tables are written in `folder`."""
    words = []
    for name, value in options.items():
        if value is None:
            continue
        texts = _repeated_texts(name, value, folder) if name in REPEATED else [_text(name, value, folder)]
        words += [f"--{name.replace('_', '-')}={text}" for text in texts if text is not None]
    return words
