"""What inspect shows, and that the command it ends with works."""

import json
import os
import subprocess

import numpy as np
import pandas as pd
import scanpy
import scipy.sparse

from support import program
from support.choosing import write_parts
from support.inputs import save


def follow(text, folder):
    """Runs the last line in a shell."""
    line = text.splitlines()[-1].strip()
    assert line.startswith("syncyte train ")
    path = f"{program.BIN}:{os.environ['PATH']}"
    subprocess.run(
        f"{line} --max-steps 1", shell=True, cwd=folder, env=os.environ | {"PATH": path}, check=True
    )
    return program.Run(folder / line.split()[-1])


def test_matrices_columns_and_empty_runs(adata, tmp_path):
    is_empty = np.isin(np.arange(600), [3, *range(100, 110), *range(550, 600)])
    adata.X = scipy.sparse.csr_matrix(adata.X.multiply(~is_empty[:, None]))
    adata.layers["scaled"] = adata.X.toarray() - 0.5
    adata.obs["holes"] = pd.array([1, None, 3] * 200, "Int64")
    path = save(adata, tmp_path / "data.h5ad")
    facts = json.loads(program.run("inspect", path, "--json", ranks=3).stdout)
    assert {matrix["name"]: matrix["holds_counts"] for matrix in facts["matrices"]} == {
        "X": True,
        'layer "scaled"': False,
    }
    assert {column["name"]: column["missing"] for column in facts["obs"]} == adata.obs.isna().sum().to_dict()
    assert facts["obs"][0]["labels"] == list(adata.obs["batch"].cat.categories)
    assert (facts["empty_cells"], facts["empty_runs"]) == (
        61,
        [{"first": 550, "cells": 50}, {"first": 100, "cells": 10}],
    )
    text = program.run("inspect", path).stdout
    for words in ["rows 550 to 599", "integer, 200 missing, from 1 to 3", "4 categories: c, never, a, b"]:
        assert words in text
    assert program.inspect(path, layer="scaled")["total_counts"] == adata.layers["scaled"].sum(dtype="f8")


def test_the_command_finds_the_counts_the_gene_key_and_the_batch(adata, tmp_path):
    counts = adata.X.sum()
    adata.layers["it's $(raw)"] = adata.X.copy()
    scanpy.pp.normalize_total(adata)
    scanpy.pp.log1p(adata)
    first, second = adata[:300].copy(), adata[300:].copy()
    second.var["symbol"] = second.var_names
    second.var_names = [f"ENSG{i}" for i in range(70)]
    (tmp_path / "a b").mkdir()
    text = program.run(
        "inspect", *write_parts([first, second], tmp_path / "a b"), "--cells", "age > -9", ranks=2
    ).stdout
    assert "0 genes in every input" in text
    facts = follow(text, tmp_path).facts
    assert (facts["total_counts"], facts["options"]["batch_key"], facts["options"]["cells"]) == (
        counts,
        "batch",
        "age > -9",
    )


def test_fractional_counts_get_a_command_and_normalised_values_none(adata, tmp_path):
    ambient = adata.copy()
    ambient.X.data *= np.random.default_rng(0).uniform(0.5, 1, ambient.X.nnz).astype("f4")
    assert (
        follow(program.run("inspect", save(ambient, tmp_path / "a.h5ad")).stdout, tmp_path).facts["cells"]
        == 600
    )
    scanpy.pp.normalize_total(adata)
    scanpy.pp.log1p(adata)
    for matrix in [adata.X, None]:
        adata.X = matrix
        text = program.run("inspect", save(adata, tmp_path / "b.h5ad")).stdout
        assert "600 cells x 70 genes" in text
        assert "no matrix holds counts" in text.splitlines()[-1]
