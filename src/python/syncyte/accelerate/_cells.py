"""The cells of a model's AnnData, as its manager has registered them."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np
import numpy.typing as npt
import scipy.sparse
import scvi

from ._server import serving
from ._unmet import UnmetError

KEYS = scvi.REGISTRY_KEYS
UNMEASURED = -1


def _table(model: Any, key: str, rows: npt.NDArray[np.int64]) -> npt.NDArray[Any]:
    """[rows, columns], with no column if the model has no such field."""
    if key not in model.adata_manager.data_registry:
        return np.zeros((len(rows), 0))
    values = model.adata_manager.get_from_registry(key)
    values = values.tocsr()[rows].toarray() if scipy.sparse.issparse(values) else np.asarray(values)[rows]
    return np.reshape(values, (len(rows), -1))


def write_cells(model: Any, splitter: Any, group: h5py.Group) -> None:
    """The cells that validate, and then those that train."""
    splitter.setup()
    rows = np.concatenate([splitter.val_idx, splitter.train_idx]).astype(np.int64)
    if len(rows) == 0 or rows.min() < 0 or rows.max() >= model.adata.n_obs:
        raise UnmetError("the split has cells that the AnnData lacks")
    group["rows"] = rows
    group.attrs.update({"n_validating": len(splitter.val_idx), "n_rows": model.adata.n_obs})

    batches, labels = (_table(model, key, rows) for key in (KEYS.BATCH_KEY, KEYS.LABELS_KEY))
    codes = [
        *(list(batches.T) or [None]),
        *(list(labels.T) or [None]),
        *_table(model, KEYS.CAT_COVS_KEY, rows).T,
    ]
    for place, column in enumerate(codes):
        if column is not None:
            group[f"codes_{place}"] = column.astype(np.int32)

    is_solo = isinstance(model, scvi.external.SOLO)
    features = _table(model, KEYS.X_KEY if is_solo else KEYS.CONT_COVS_KEY, rows)
    numbers = {f"continuous_{place}": column for place, column in enumerate(features.T)}
    numbers["size_factors"] = _table(model, KEYS.SIZE_FACTOR_KEY, rows)
    numbers["proteins"] = proteins = _table(model, KEYS.PROTEIN_EXP_KEY, rows).astype(np.float32)
    if not all(np.isfinite(values).all() for values in numbers.values()) or (proteins < 0).any():
        raise UnmetError("a covariate or a protein is not finite, or a protein is negative")
    for batch, is_measured in (getattr(model.module, "protein_batch_mask", None) or {}).items():
        proteins[np.ix_(batches[:, 0] == int(batch), ~np.asarray(is_measured, bool))] = UNMEASURED
    for name, values in numbers.items():
        if values.size > 0:
            group[name] = values.astype(np.float32, copy=False)


def _backing_file(model: Any) -> str | None:
    """The file whose X the model trains on, if that still has its name."""
    adata, place = model.adata, model.adata_manager.data_registry[KEYS.X_KEY]
    if place.attr_name not in ("X", "_X") or place.get("mod_key") or not adata.isbacked or adata.is_view:
        return None
    file = adata.file["X"].file
    file.flush()
    with contextlib.suppress(OSError, NotImplementedError):
        if os.path.samestat(os.fstat(file.id.get_vfd_handle()), os.stat(adata.filename)):
            return os.path.abspath(str(adata.filename))
    return None


@contextlib.contextmanager
def counts_for(model: Any, file: h5py.File) -> Iterator[str]:
    """The input that has the counts: a backed AnnData's file, or else `file`, with X served from memory."""
    if isinstance(model, scvi.external.SOLO):
        yield file.filename
    elif path := _backing_file(model):
        yield path
    else:
        file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        with serving(model.adata_manager.get_from_registry(KEYS.X_KEY), file.create_group("X")):
            yield file.filename
