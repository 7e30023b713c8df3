"""Opens a run in scvi-tools, on data that is made to fit it."""

import warnings
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd

from ._counts import choose_counts, in_memory, storable_column, take_genes
from .errors import InputError, SyncyteWarning


def _gene_places(names: "pd.Index[str]", genes: list[str]) -> list[int]:
    """Where the data has each of the model's genes, or -1."""
    shared = [place for place, is_shared in enumerate(names.isin(genes)) if is_shared]
    if list(names[shared]) == genes:
        return shared
    if not shared:
        raise InputError(
            f"The AnnData has none of the model's genes, such as {genes[0]}. Give it those names."
        )
    if not names[shared].is_unique:
        raise InputError(
            "The AnnData has some of the model's genes twice. Call var_names_make_unique() first."
        )
    place_of = dict(zip(names[shared], shared, strict=True))
    if n_missing := sum(gene not in place_of for gene in genes):
        message = f"The AnnData lacks {n_missing} of the model's {len(genes)} genes, which count as zero."
        warnings.warn(message, SyncyteWarning, stacklevel=4)
    return [place_of.get(gene, -1) for gene in genes]


def _column(key: str, obs: pd.DataFrame, trained: pd.DataFrame) -> "pd.Series[Any]":
    """A column that the model needs. One that the run itself made comes from the run's cells."""
    if key in obs:
        return storable_column(obs[key])
    if key in trained and trained.index.equals(obs.index):
        return trained[key]
    if key in trained and trained.index.is_unique and obs.index.isin(trained.index).all():
        return trained[key].loc[obs.index]
    raise InputError(f'obs has no column "{key}", which the model needs. Add it.')


def _proteins(adata: anndata.AnnData, group: h5py.Group) -> dict[str, pd.DataFrame]:
    """obsm as scvi-tools needs it: the model's proteins, with zeros for those that are lacking."""
    key = group.attrs["protein_expression_obsm_key"] or "protein_expression"
    names = list(group["names"].asstr()[:])
    if key not in adata.obsm:
        raise InputError(f'The AnnData has no obsm["{key}"]. Put the proteins there, as a DataFrame.')
    given = adata.obsm[key]
    if not isinstance(given, pd.DataFrame):
        values = take_genes(given, range(given.shape[1])).toarray()
        own = adata.uns.get(group.attrs["protein_names_uns_key"], names)
        given = pd.DataFrame(values, adata.obs_names, own)
    return {key: given.rename(columns=str).reindex(columns=names).fillna(0).astype("float32")}


def history_tables(history: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """As scvi-tools keeps it: a table for each figure, with the epochs at which it was measured."""
    tables = {str(name): history[[name]].dropna() for name in history.columns}
    return {name: table for name, table in tables.items() if len(table) > 0}


def add_split(model: Any, split: "pd.Series[Any]") -> None:
    """Cells are found by name. Those that the run did not have, or did not use, are the test set."""
    names = model.adata.obs_names
    if not split.index.equals(names):
        split = split[~split.index.duplicated(keep=False)].reindex(names).mask(names.duplicated(keep=False))
    model.train_indices = np.flatnonzero(split == "train")
    model.validation_indices = np.flatnonzero(split == "validation")
    model.test_indices = np.flatnonzero(~split.isin(["train", "validation"]))


def load_in_scvi(
    folder: Path, summary: dict[str, Any], trained: pd.DataFrame, adata: anndata.AnnData, how: dict[str, Any]
) -> Any:
    try:
        import scvi
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "to_scvi needs scvi-tools. Install it with: pip install scvi-tools"
        ) from error

    options = summary["options"]
    with h5py.File(folder / "model.h5", locking=False) as file:
        data = file["data"]
        genes = list(data["genes"].asstr()[:])
        layer, unlabeled_code = data.attrs["layer"], data.attrs.get("unlabeled_code", -1)
        use_raw = bool(data.attrs.get("use_raw", options["use_raw"])) and adata.raw is not None
        labels = data["categories/1"]
        labels_key, labels = labels.attrs["key"], (labels.asstr() if labels.dtype.kind in "OS" else labels)[:]
        keys = [column.attrs["key"] for column in data["categories"].values()]
        keys += [*data.attrs["continuous_keys"], data.attrs["size_factor_key"]]
        obsm = _proteins(adata, data["proteins"]) if "proteins" in data else {}

    matrix, var = choose_counts(adata, layer if layer in adata.layers else None, use_raw)
    gene_keys = [key for key in (options["gene_key"] or "").split(",") if key in var]
    names = pd.Index(var[gene_keys[0]] if gene_keys else var.index).astype(str)

    obs = in_memory(adata.obs).copy()
    if unlabeled_code >= 0:
        given = storable_column(obs[labels_key]) if labels_key in obs else [None] * len(obs)
        codes = pd.Index(labels.astype(str)).get_indexer(pd.Index([str(label) for label in given]))
        codes[codes < 0] = unlabeled_code
        obs[labels_key] = pd.Categorical(labels[codes], categories=labels)
    for key in filter(None, keys):
        obs[key] = _column(key, obs, trained).array

    counts = take_genes(matrix, _gene_places(names, genes))
    fitted = anndata.AnnData(
        counts, obs=obs, var=pd.DataFrame(index=genes), layers={layer: counts} if layer else None
    )
    fitted.obsm.update(obsm)
    # The runs of version 0.1 do not name their class.
    name = summary.get("model_class", "SCANVI" if unlabeled_code >= 0 else "SCVI")
    return getattr(scvi.model, name).load(str(folder), fitted, **how)
