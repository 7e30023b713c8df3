"""Files that other programs wrote, against what anndata, scanpy, mudata and loompy read in them."""

import json

import anndata
import numpy as np
import pandas as pd
import pytest

from support import inputs, program

LISTING = inputs.REAL_DATA / "wild/expected.json"
EXPECTED = json.loads(LISTING.read_text()) if LISTING.exists() else {}
FILES = [name for name, entry in EXPECTED.items() if {"shape", "parts"} & set(entry.get("read", {}))]


def matrices(name):
    """The options that choose each matrix of a file, and what it holds."""
    read = EXPECTED[name]["read"]
    option = {"h5mu": "modality", "h5": "genome"}.get(name.rpartition(".")[2])
    for part, contents in read.get("parts", {None: read}).items():
        choice = {option: part} if option and part else {}
        if contents["X"]:
            yield choice, contents["X"]
        if contents["raw"]:
            yield choice | {"use_raw": True}, contents["raw"]
        for layer, matrix in contents["layers"].items():
            yield choice | {"layer": layer}, matrix


@pytest.mark.parametrize("name", FILES or ["expected.json"])
def test_a_wild_file(name, tmp_path):
    path = inputs.real(f"wild/{name}".removesuffix("/matrix.mtx.gz").removesuffix("/matrix.mtx"))
    counts = []
    for options, matrix in matrices(name):
        facts = program.inspect(path, **options)
        assert [facts["cells"], facts["genes"], facts["nonzeros"]] == [*matrix["shape"], matrix["nonzeros"]]
        # Values are read as float32, so each moves by up to 2^-24 of itself. Scaled ones are under 16.
        rounding = 0 if matrix["integer_counts"] else 2**-24 * max(matrix["sum"], 16 * matrix["nonzeros"])
        assert facts["total_counts"] == pytest.approx(matrix["sum"], rel=0, abs=rounding)
        if matrix["integer_counts"]:
            counts.append((options, matrix))

    if not counts:
        assert "counts" in program.refusal("train", path, "--out", tmp_path / "run")
        return
    options, matrix = counts[-1]
    run = program.train(path, tmp_path / "run", max_epochs=1, n_hidden=16, **options)
    assert run.latent.shape == (matrix["shape"][0], 10)
    assert np.isfinite(run.latent).all()
    if name.endswith(".h5ad"):
        pd.testing.assert_frame_equal(run.adata.obs.drop(columns="split"), anndata.read_h5ad(path).obs)
