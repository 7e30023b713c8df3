"""One call of the program, from a function's arguments to its result."""

import contextlib
import json
import os
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import anndata
import h5py
import numpy as np

from ._counts import (
    MatrixName,
    add_embeddings,
    add_proteins,
    holds_counts,
    layer_names,
    point_to_counts,
    write_counts,
    write_embeddings,
)
from ._devices import translate_devices
from ._locate import start_words
from ._options import Data, option_words, path_word
from ._process import run_program
from ._workspace import Workspace
from .errors import InputError

Result = TypeVar("Result")
OUTPUT_NAMES = {
    "embed": "latent.h5ad",
    "de": "genes.csv",
    "markers": "genes.csv",
    "genes": "genes.csv",
    "pseudobulk": "sums.h5ad",
}
NO_OTHER_MATRIX = re.compile(r"No other matrix in the file holds counts\.(?: Give a file that does\.)?")


def _model_file(model: Path) -> Path:
    return model / ("model.h5" if (model / "model.h5").exists() else "model.pt") if model.is_dir() else model


def _pickle_of(model: Path) -> bytes:
    """scvi-tools' pickle is not safe to load, but can be searched for a name."""
    with zipfile.ZipFile(model) as archive:
        return b"".join(archive.read(name) for name in archive.namelist() if name.endswith("data.pkl"))


def _protein_keys(
    model: str | None, adata: anndata.AnnData, options: dict[str, Any]
) -> tuple[list[str], list[str]]:
    """Those of obsm and of uns that the proteins may be under."""
    names = ["protein_expression_obsm_key", "protein_names_uns_key"]
    wanted = {options.get(name) for name in names}
    with contextlib.suppress(OSError, KeyError, zipfile.BadZipFile):
        if model and h5py.is_hdf5(path := _model_file(Path(model))):
            with h5py.File(path, locking=False) as file:
                wanted |= {file["data/proteins"].attrs[name] for name in names}
        elif model and b"TOTALVI" in (pickled := _pickle_of(path)):
            wanted |= {key for key in [*adata.obsm, *adata.uns] if key.encode() in pickled}
    lists = [key for key in adata.uns if key in wanted and np.ndim(adata.uns[key]) == 1]
    return [key for key in adata.obsm if key in wanted and not key.startswith("_scvi")], lists


def _model_matrices(model: Path, adata: anndata.AnnData) -> list[MatrixName]:
    """The matrices that a model may ask for. What is wrong with a model is for the program to say."""
    layers, may_use_raw = layer_names(adata), True
    model = _model_file(model)
    with contextlib.suppress(OSError, KeyError, zipfile.BadZipFile):
        if h5py.is_hdf5(model):
            with h5py.File(model, locking=False) as file:
                facts = file["data"].attrs
                layers = [name for name in layers if name == facts["layer"]]
                may_use_raw = bool(facts.get("use_raw", True))
            if layers:
                return [(layers[0], False)]
        else:
            pickled = _pickle_of(model)
            layers = [name for name in layers if name.encode() in pickled]
    matrices: list[MatrixName] = [(name, False) for name in layers]
    if may_use_raw and adata.raw is not None and holds_counts(adata.raw.X):
        matrices.append((None, True))
    if adata.isbacked or adata.X is not None or not matrices:
        matrices.append((None, False))
    return matrices


def _write_input(adata: anndata.AnnData, path: Path, model: str | None, options: dict[str, Any]) -> None:
    """Only what the command reads."""
    if "use_rep" in options:
        write_embeddings(adata, path)
        return
    if options.get("layer") or options.get("use_raw") or not model:
        write_counts(adata, [(options.get("layer"), bool(options.get("use_raw")))], path)
    else:
        write_counts(adata, _model_matrices(Path(model), adata), path)
    if "stratify" in options:
        add_embeddings(adata, path)
    add_proteins(adata, *_protein_keys(model, adata, options), path)


def _data_words(
    data: Data, model: str | None, options: dict[str, Any], folder: Path
) -> tuple[list[str], dict[str, anndata.AnnData]]:
    """The inputs as the program takes them, and each AnnData by the name of the file that stands for it."""
    inputs = list(data) if isinstance(data, list | tuple) else [data]
    words, in_files = [], {}
    for place, item in enumerate(inputs):
        if isinstance(item, anndata.AnnData):
            # With several, the file's name is the cell's `source`.
            path = folder / (f"adata{place}.h5ad" if len(inputs) > 1 else "adata.h5ad")
            _write_input(item, path, model, options)
            words.append(str(path))
            in_files[str(path)] = item
        elif isinstance(item, str | os.PathLike):
            words.append(path_word(item))
        else:
            raise InputError(
                f"The data is a {type(item).__name__}. Give an AnnData, a path, or a list of them."
            )
    return words, in_files


def open_workspace(scratch: str | None, out: str | None) -> Workspace:
    """Beside the output, the ranks of other nodes can see it too."""
    parent = Path(scratch) if scratch else out and next((up for up in Path(out).parents if up.is_dir()), None)
    try:
        return Workspace(parent or None)
    except OSError as error:
        raise InputError(
            f"No temporary folder can be made in {parent or 'TMPDIR'}: {error.strerror}. "
            "Give scratch a folder that can be written to."
        ) from None


def ask_command(command: str, arguments: dict[str, Any]) -> Any:
    """What a command that writes no file prints as JSON."""
    lines: list[str] = []
    return run_command(command, arguments | {"json": True}, lambda _: json.loads("".join(lines)), lines)


def run_command(
    command: str, arguments: dict[str, Any], read: Callable[[Path], Result], answer: list[str] | None = None
) -> Result:
    """`arguments` are the public function's. Without `out`, the files last as long as the result.

    With `answer`, the command's standard output goes there, and it gets no --out of its own.
    """
    options = dict(arguments)
    if "device" in options or command == "train":
        translate_devices(options)
    start = start_words(options.pop("ranks", None), options.pop("launcher", None))
    data = options.pop("data", [])
    # For these two, `model` is the option that names the kind.
    paths = (
        None if command in ("train", "inspect") else options.pop("model", None),
        options.pop("out", None),
    )
    model, out = (None if path is None else path_word(path) for path in paths)
    if out is None and (options.get("resume") or options.get("max_time")):
        raise InputError("resume and max_time need a folder that keeps the checkpoint. Give out.")
    # As in scvi-tools, None is no warm-up here.
    warm_up = options.get("n_epochs_kl_warmup", ...)
    options["n_epochs_kl_warmup"] = None if warm_up is ... else warm_up or 0

    scratch = options.get("scratch") and path_word(options["scratch"])
    with contextlib.closing(open_workspace(scratch, out)) as workspace:
        target = Path(out or workspace.path / OUTPUT_NAMES.get(command, "run"))
        in_files: dict[str, anndata.AnnData] = {}
        if options.get("counts"):
            (workspace.inputs / "counts").mkdir()
            matrix = {name: options[name] for name in ("layer", "use_raw")}
            options["counts"], in_files = _data_words(
                options["counts"], None, matrix, workspace.inputs / "counts"
            )
        words = [
            *start,
            command,
            *([f"--out={target}"] if out or answer is None else []),
            *(["--progress=json"] if answer is None else []),
            *option_words(options, workspace.inputs),
        ]
        start_model = model or (options.get("init_from") and path_word(options["init_from"]))
        inputs, of_data = _data_words(data, start_model, options, workspace.inputs)
        in_files |= of_data
        words += [*filter(None, [model]), *inputs]

        def reword(line: str) -> str:
            for path, adata in in_files.items():
                if path in line and NO_OTHER_MATRIX.search(line) and (cure := point_to_counts(adata)):
                    line = cure.join(NO_OTHER_MATRIX.split(line))
            return line.replace(f"{workspace.inputs}/adata.h5ad", "adata").replace(f"{workspace.inputs}/", "")

        lasts = not in_files and out is not None
        variables = {} if lasts else {"SYNCYTE_INPUTS_ARE_TEMPORARY": "1"}
        run_program(words, workspace.lifeline, reword, variables, answer)
        result = read(target)
        if out is None and isinstance(result, os.PathLike):
            workspace.keep_for(result)
        return result
