"""What the tests of many inputs and of choosing cells and genes share."""

import anndata
import h5py
import numpy as np

from support import program

QUICK = {"max_epochs": 1, "n_hidden": 16, "threads": 1, "blocks_per_step": 2}


def train(inputs, out, ranks=1, **options):
    """On one input or a list of them."""
    inputs = inputs if isinstance(inputs, list) else [inputs]
    result = program.run("train", *inputs, *program.flags(out=out, **QUICK | options), ranks=ranks)
    return program.Run(out, result.stdout, result.stderr)


def chosen(inputs, folder, ranks=1, **options):
    """The obs and var that these options leave, and what was said."""
    inputs = inputs if isinstance(inputs, list) else [inputs]
    out = folder / "chosen.pack"
    result = program.run("pack", *inputs, *program.flags(out=out, overwrite=True, **options), ranks=ranks)
    with h5py.File(out) as file:
        obs, var = (anndata.io.read_elem(file[name]) for name in ["obs", "var"])
    return obs, var, result.stdout + result.stderr


def refusal(inputs, folder, ranks=1, **options):
    inputs = inputs if isinstance(inputs, list) else [inputs]
    message = program.refusal(
        "train", *inputs, *program.flags(out=folder / "refused", **options), ranks=ranks
    )
    assert not (folder / "refused").exists()
    return message


def write_parts(parts, folder, **how):
    paths = [folder / f"part{i}.h5ad" for i in range(len(parts))]
    for part, path in zip(parts, paths, strict=True):
        part.copy().write_h5ad(path, **how)
    return paths


def assert_same_latent(run, expected):
    np.testing.assert_array_equal(run.latent, expected.latent)
