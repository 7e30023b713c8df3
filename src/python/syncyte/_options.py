"""The types of the arguments, and keywords as the program's options."""

import csv
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

import anndata

from .errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = anndata.AnnData | PathLike | Sequence[anndata.AnnData | PathLike]
Names: TypeAlias = str | Iterable[str]
Genes: TypeAlias = PathLike | Iterable[str]
Label: TypeAlias = str | int | float | bool
Labels: TypeAlias = Label | Iterable[Label]
Stacks: TypeAlias = Literal["none", "encoder", "decoder", "both"]

LISTS = {
    "categorical_covariate_keys",
    "continuous_covariate_keys",
    "group1",
    "restrict_categories",
    "transform_batch",
}
JOINED_KEYS = {"batch_key", "hvg_batch_key", "gene_key", "groupby", "sample_key"}
GENE_LISTS = {"gene_list", "include_genes", "exclude_genes"}
PATHS = {"classifier", "init_from", "obs", "reference_latent", "scratch", *GENE_LISTS}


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


def _text(name: str, value: Any, folder: Path) -> str | None:
    if name in PATHS and isinstance(value, str | os.PathLike):
        return path_word(value)
    if name in GENE_LISTS:
        with (folder / name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows([gene] for gene in _items(value))
        return str(folder / name)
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
    if name in ("device", "resolution"):
        return ",".join(_items(value))
    return str(value)


def option_words(options: Mapping[str, Any], folder: Path) -> list[str]:
    """None leaves an option at the program's default. Lists of genes are written in `folder`."""
    texts = {name: _text(name, value, folder) for name, value in options.items() if value is not None}
    return [f"--{name.replace('_', '-')}={text}" for name, text in texts.items() if text is not None]
