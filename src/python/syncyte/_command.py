"""One call of the program, from a function's arguments to its result."""

import contextlib
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import anndata
import h5py

from ._counts import layer_names, write_counts
from ._locate import start_words
from ._options import Data, option_words, path_word
from ._process import run_program
from ._workspace import Workspace
from .errors import InputError

Result = TypeVar("Result")
OUTPUT_NAMES = {"embed": "latent.h5ad", "de": "genes.csv"}


def _model_layers(model: Path, adata: anndata.AnnData) -> list[str | None]:
    """The matrices that a model may ask for. What is wrong with a model is for the program to say."""
    layers = layer_names(adata)
    if model.is_dir():
        model /= "model.h5" if (model / "model.h5").exists() else "model.pt"
    with contextlib.suppress(OSError, KeyError, zipfile.BadZipFile):
        if h5py.is_hdf5(model):
            with h5py.File(model, locking=False) as file:
                return [name for name in layers if name == file["data"].attrs["layer"]] or [None]
        # The name of the layer is somewhere in scvi-tools' pickle, which is not safe to load.
        with zipfile.ZipFile(model) as archive:
            pickled = b"".join(archive.read(name) for name in archive.namelist() if name.endswith("data.pkl"))
        layers = [name for name in layers if name.encode() in pickled]
    return [*layers, *([None] if adata.isbacked or adata.X is not None else [])]


def _data_words(data: Data, model: str | None, options: dict[str, Any], folder: Path) -> list[str]:
    inputs = list(data) if isinstance(data, list | tuple) else [data]
    layer, use_raw = options["layer"], bool(options["use_raw"])
    words = []
    for place, item in enumerate(inputs):
        if isinstance(item, anndata.AnnData):
            # With several, the file's name is the cell's `source`.
            path = folder / (f"adata{place}.h5ad" if len(inputs) > 1 else "adata.h5ad")
            layers = [layer] if layer or use_raw or not model else _model_layers(Path(model), item)
            write_counts(item, layers, use_raw, path)
            words.append(str(path))
        elif isinstance(item, str | os.PathLike):
            words.append(path_word(item))
        else:
            raise InputError(
                f"The data is a {type(item).__name__}. Give an AnnData, a path, or a list of them."
            )
    return words


def _open_workspace(scratch: str | None, out: str | None) -> Workspace:
    """Beside the output, the ranks of other nodes can see it too."""
    parent = Path(scratch) if scratch else out and next((up for up in Path(out).parents if up.is_dir()), None)
    try:
        return Workspace(parent or None)
    except OSError as error:
        raise InputError(
            f"No temporary folder can be made in {parent or 'TMPDIR'}: {error.strerror}. "
            "Give scratch a folder that can be written to."
        ) from None


def run_command(command: str, arguments: dict[str, Any], read: Callable[[Path], Result]) -> Result:
    """`arguments` are the public function's. Without `out`, the files last as long as the result."""
    options = dict(arguments)
    start = start_words(options.pop("ranks"), options.pop("launcher"))
    data = options.pop("data")
    model, out = (
        None if (path := options.pop(name, None)) is None else path_word(path) for name in ("model", "out")
    )
    if out is None and (options.get("resume") or options.get("max_time")):
        raise InputError("resume and max_time need a folder that keeps the checkpoint. Give out.")
    # As in scvi-tools, None is no warm-up here.
    warm_up = options.get("n_epochs_kl_warmup", ...)
    options["n_epochs_kl_warmup"] = None if warm_up is ... else warm_up or 0

    scratch = options["scratch"] and path_word(options["scratch"])
    with contextlib.closing(_open_workspace(scratch, out)) as workspace:
        target = Path(out or workspace.path / OUTPUT_NAMES.get(command, "run"))
        words = [
            *start,
            command,
            f"--out={target}",
            "--progress=json",
            *option_words(options, workspace.inputs),
        ]
        start_model = model or (options.get("init_from") and path_word(options["init_from"]))
        words += [*filter(None, [model]), *_data_words(data, start_model, options, workspace.inputs)]

        def reword(line: str) -> str:
            return line.replace(f"{workspace.inputs}/adata.h5ad", "adata").replace(f"{workspace.inputs}/", "")

        run_program(words, workspace.lifeline, reword)
        result = read(target)
        if out is None and isinstance(result, os.PathLike):
            workspace.keep_for(result)
        return result
