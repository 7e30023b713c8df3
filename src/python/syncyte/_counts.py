"""The counts and the columns of an AnnData, and a file of only those."""

import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
import scipy.sparse

from .errors import InputError, SyncyteWarning

# Any array that AnnData holds: dense, sparse, backed or lazy.
Matrix = Any
# A layer, or None for X; and whether it is raw's.
MatrixName = tuple[str | None, bool]

SLAB_VALUES = 1 << 24


def in_memory(table: Any) -> pd.DataFrame:
    """obs or var, which a lazy AnnData has not read yet."""
    return table if isinstance(table, pd.DataFrame) else pd.DataFrame(table.to_memory())


def layer_names(adata: anndata.AnnData) -> list[str]:
    # Newer versions of anndata list X as the layer None.
    return [name for name in adata.layers.keys() if name is not None]  # noqa: SIM118


def choose_counts(adata: anndata.AnnData, layer: str | None, use_raw: bool) -> tuple[Matrix, pd.DataFrame]:
    """A matrix, and the table of its genes."""
    layers = ", ".join(layer_names(adata)) or "none"
    if use_raw and layer:
        raise InputError("layer and use_raw are both given. Give one of them.")
    if use_raw:
        if adata.raw is None:
            raise InputError(f"The AnnData has no raw. Leave out use_raw, or give a layer; it has {layers}.")
        return adata.raw.X, in_memory(adata.raw.var)
    if layer == "X" and layer not in adata.layers:
        layer = None
    if layer and layer not in adata.layers:
        raise InputError(f'The AnnData has no layer "{layer}". Give one that it has: {layers}.')
    matrix = adata.layers[layer] if layer else adata.X
    if matrix is None:
        raise InputError(f"The AnnData has no X. Give the layer with the counts; it has {layers}.")
    return matrix, in_memory(adata.var)


def _is_by_gene(matrix: Matrix) -> bool:
    return getattr(matrix, "format", "") == "csc"


def _slabs(matrix: Matrix) -> Iterator[Any]:
    """Sparse float32 pieces, along the axis that the matrix is stored by."""
    by_gene = _is_by_gene(matrix)
    length, width = matrix.shape[::-1] if by_gene else matrix.shape
    step = max(1, SLAB_VALUES // max(1, width))
    for first in range(0, length, step):
        part = slice(first, min(first + step, length))
        slab = matrix[:, part] if by_gene else matrix[part]
        if hasattr(slab, "compute"):
            slab = slab.compute()
        if not scipy.sparse.issparse(slab):
            slab = np.asarray(slab, dtype=np.float32)
        yield (scipy.sparse.csc_matrix if by_gene else scipy.sparse.csr_matrix)(slab, dtype=np.float32)


def holds_counts(matrix: Matrix) -> bool:
    """Whether its first values are whole and not negative."""
    values = next(_slabs(matrix)).data[:20_000] if min(matrix.shape) > 0 else np.zeros(0)
    return len(values) > 0 and bool(np.all((values >= 0) & (values == np.round(values))))


def point_to_counts(adata: anndata.AnnData) -> str | None:
    """A sentence on the first matrix that holds counts. The program cannot tell: it is given only one."""
    for name in layer_names(adata):
        if holds_counts(adata.layers[name]):
            return f'Counts are in layer "{name}": give layer={name!r}.'
    if adata.raw is not None and holds_counts(adata.raw.X):
        return "Counts are in raw.X: give use_raw=True."
    if adata.X is not None and holds_counts(adata.X):
        return "Counts are in X: give layer='X'."
    return None


def take_genes(matrix: Matrix, places: Iterable[int]) -> Any:
    """A CSR copy of some columns. The place -1 gives zeros."""
    stack = scipy.sparse.hstack if _is_by_gene(matrix) else scipy.sparse.vstack
    sources = np.fromiter(places, np.int64)
    found = np.flatnonzero(sources >= 0)
    ones = np.ones(len(found), np.float32)
    choice = scipy.sparse.csr_matrix((ones, (sources[found], found)), shape=(matrix.shape[1], len(sources)))
    return (stack(list(_slabs(matrix))).tocsr() @ choice).sorted_indices()


def _write_matrix(group: h5py.Group, matrix: Matrix) -> None:
    kind = "csc_matrix" if _is_by_gene(matrix) else "csr_matrix"
    group.attrs.update({"encoding-type": kind, "encoding-version": "0.1.0", "shape": matrix.shape})
    arrays = [
        group.create_dataset(name, (0,), dtype, maxshape=(None,), chunks=(1 << 16,))
        for name, dtype in (("data", np.float32), ("indices", np.int32))
    ]
    offsets = [np.zeros(1, np.int64)]
    for slab in _slabs(matrix):
        start = int(offsets[-1][-1])
        for array, values in zip(arrays, (slab.data, slab.indices), strict=True):
            array.resize((start + slab.nnz,))
            array[start:] = values[: slab.nnz]
        offsets.append(start + slab.indptr[1:].astype(np.int64))
    group["indptr"] = np.concatenate(offsets)


def storable_column(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Numbers and booleans stay. Anything else that h5ad has no type for becomes categories of text."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        labels = column.cat.categories
        if isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "biuf":
            return column
        if (texts := pd.Index([str(label) for label in labels], dtype=object)).is_unique:
            return column.cat.rename_categories(texts)
    kind = pd.api.types.infer_dtype(column)
    if kind in ("floating", "mixed-integer-float", "decimal"):
        return pd.Series(column.to_numpy(np.float64, na_value=np.nan), column.index)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biu":
        return column
    if kind in ("integer", "boolean"):
        return column.astype(object).astype("Int64" if kind == "integer" else "boolean")
    as_text = pd.Series([str(value) for value in column], column.index, dtype=object).mask(column.isna())
    return storable_column(as_text.astype("category"))


def _storable_names(names: list[str]) -> list[str]:
    """HDF5 takes a name for a path, so it must be there once, and must not lie inside another column."""

    def is_storable(name: str) -> bool:
        parts = name.split("/")
        outer = {"/".join(parts[:end]) for end in range(1, len(parts))}
        return names.count(name) == 1 and not {"", "."} & set(parts) and not outer & set(names)

    return [name for name in names if is_storable(name)]


def _write_table(group: h5py.Group, table: pd.DataFrame, index: str = "_index") -> None:
    names = [str(name) for name in table.columns]
    kept = _storable_names(names)
    if lost := sorted(set(names) - set(kept)):
        message = f"The columns {lost} are left out, as h5ad cannot hold such names. Rename them."
        warnings.warn(message, SyncyteWarning, stacklevel=6)
    # Files from Seurat have a column with the name that anndata keeps for the index.
    while any(name.partition("/")[0] == index for name in kept):
        index += "_"
    group.attrs.update({"encoding-type": "dataframe", "encoding-version": "0.2.0", "_index": index})
    group.attrs["column-order"] = np.array(kept, dtype=h5py.string_dtype())
    anndata.io.write_elem(group, index, np.array([str(name) for name in table.index], dtype=object))
    for name in kept:
        column = storable_column(table.iloc[:, names.index(name)])
        outer, _, last = name.rpartition("/")
        anndata.io.write_elem(
            group.require_group(outer) if outer else group,
            last,
            column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array,
        )


def _write_posteriors(file: h5py.File, adata: anndata.AnnData) -> None:
    """What a minified AnnData has in place of counts, and the word on which model gave that."""
    for name in adata.obsm:
        if name.endswith(("latent_qzm", "latent_qzv")) and "/" not in name:
            file[f"obsm/{name}"] = np.asarray(adata.obsm[name], np.float32)
    record = adata.uns.get("syncyte")
    if isinstance(record, dict) and "latent_space_identity" in record:
        file["uns/syncyte/latent_space_identity"] = str(record["latent_space_identity"])


def _write_tables(file: h5py.File, adata: anndata.AnnData) -> None:
    file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
    _write_table(file.create_group("obs"), in_memory(adata.obs))
    _write_table(file.create_group("var"), in_memory(adata.var))


def write_obs(table: pd.DataFrame, path: Path) -> None:
    """An h5ad file with only this table. Its index keeps its name, which may be a column to join on."""
    name = str(table.index.name)
    is_kept = table.index.name is not None and _storable_names([name]) and "/" not in name
    with h5py.File(path, "w") as file:
        _write_table(file.create_group("obs"), table, name if is_kept else "_index")
        _write_table(file.create_group("var"), pd.DataFrame())


def write_embeddings(adata: anndata.AnnData, path: Path) -> None:
    """An h5ad file with obs, var and the embeddings."""
    with h5py.File(path, "w") as file:
        _write_tables(file, adata)
    add_embeddings(adata, path)


def add_embeddings(adata: anndata.AnnData, path: Path) -> None:
    """Copies the dense arrays of numbers in obsm to an h5ad file."""
    with h5py.File(path, "r+") as file:
        obsm = file.require_group("obsm")
        for name, value in adata.obsm.items():
            array = np.asarray(value)
            if "/" not in name and name not in obsm and array.ndim == 2 and array.dtype.kind in "iuf":
                obsm[name] = array.astype(np.float32, copy=False)


def add_proteins(adata: anndata.AnnData, arrays: Iterable[str], names: Iterable[str], path: Path) -> None:
    """Copies these arrays of obsm, and these lists of uns, to a file of `write_counts`."""
    with h5py.File(path, "r+") as file:
        for key in arrays:
            value, group = adata.obsm[key], file.create_group(f"obsm/{key}")
            if isinstance(value, pd.DataFrame):
                if not value.columns.is_unique:
                    raise InputError(f'obsm["{key}"] has a protein twice. Give each its own name.')
                # A protein's name may be one that HDF5 cannot give a column.
                group["column_names"] = np.array(
                    [str(name) for name in value.columns], dtype=h5py.string_dtype()
                )
                value = value.to_numpy(np.float32, na_value=np.nan)
            _write_matrix(group, value)
        for key in names:
            file[f"uns/{key}"] = np.array([str(name) for name in adata.uns[key]], dtype=h5py.string_dtype())


def write_counts(adata: anndata.AnnData, matrices: Iterable[MatrixName], path: Path) -> None:
    """An h5ad file with obs, var, and these matrices. Its memory is that of one slab."""
    with h5py.File(path, "w") as file:
        _write_tables(file, adata)
        for layer, use_raw in matrices:
            matrix, genes = choose_counts(adata, layer, use_raw)
            group = file.create_group("raw/X" if use_raw else f"layers/{layer}" if layer else "X")
            _write_matrix(group, matrix)
            if len(group["data"]) == 0 and "obsm" not in file:
                _write_posteriors(file, adata)
            if use_raw:
                _write_table(file.create_group("raw/var"), genes)
