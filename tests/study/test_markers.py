"""`markers` against scanpy's rank_genes_groups."""

import ctypes
import ctypes.util

import numpy as np
import pandas as pd
import pytest
import scanpy
import scipy.stats

from support import commands, inputs, program
from support.choosing import write_parts

CLOSE = ["scores", "logfoldchanges", "pvals", "pvals_adj", "pct_nz_group"]


def log_normalized(adata, target_sum=1e4):
    """With AVX-512, numpy has a logarithm of its own, whose last bit makes and breaks ties."""
    adata = adata.copy()
    scanpy.pp.normalize_total(adata, target_sum=target_sum)
    log1p = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)(
        ("log1pf", ctypes.CDLL(ctypes.util.find_library("m")))
    )
    values, places = np.unique(adata.X.data, return_inverse=True)
    scanpy.pp.log1p(adata)
    exact = np.array([log1p(value) for value in values], np.float32)[places]
    np.testing.assert_allclose(exact, adata.X.data, rtol=1e-6)
    adata.X.data = exact
    return adata


def assert_as_scanpy(table, adata, groupby, target_sum=1e4, **options):
    adata = log_normalized(adata, target_sum)
    # Its means would otherwise be in single precision.
    adata.X = adata.X.astype(np.float64)
    scanpy.tl.rank_genes_groups(adata, groupby, pts=True, **{"method": "wilcoxon"} | options)
    names = adata.uns["rank_genes_groups"]["names"].dtype.names
    expected = pd.concat([scanpy.get.rank_genes_groups_df(adata, name).assign(group=name) for name in names])
    both = table.merge(expected, on=["group", "names"], suffixes=["", "_expected"], validate="1:1")
    assert len(both) == len(table) == len(expected)
    for column in CLOSE + (["pct_nz_reference"] if "reference" not in options else []):
        atol = 0 if column.startswith("pvals") else 1e-6
        np.testing.assert_allclose(
            both[column], both[f"{column}_expected"], rtol=1e-5, atol=atol, err_msg=column
        )
    assert (table.groupby("group")["scores"].diff().dropna() <= 0).all()


@pytest.fixture
def awkward(adata):
    """Counts that are large, fractional, absent or all alike, and cells with no counts or no group."""
    counts = adata.X.toarray()
    counts[:, 1] *= 40
    counts[:, 2] *= 0.37
    counts[:, 3] = 0
    counts[5] = 0
    counts[100:200] = counts[100]
    adata.X = scipy.sparse.csr_matrix(counts)
    adata.obs.loc[adata.obs_names[::50], "cell_type"] = None
    return adata


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tie_correct": True, "target_sum": 50},
        {"method": "t-test"},
        {"reference": "type 2", "tie_correct": True},
        {"reference": "type 0", "method": "t-test"},
        {"groups": ["type 3", "type 1"]},
    ],
    ids=str,
)
def test_the_table_is_scanpys(options, awkward, tmp_path):
    table = commands.markers(
        inputs.save(awkward, tmp_path / "a.h5ad"), tmp_path / "m.csv", groupby="cell_type", **options
    )
    assert_as_scanpy(table, awkward, "cell_type", **options)


def test_within_repeats_the_test_in_each_part_and_auc_is_mann_and_whitneys(adata, small, tmp_path):
    table = commands.markers(
        small, tmp_path / "m.csv", groupby="batch", reference="a", within="cell_type", tie_correct=True
    )
    assert set(table["within"]) == set(adata.obs["cell_type"])
    for name, rows in table.groupby("within"):
        part = adata[adata.obs["cell_type"] == name].copy()
        assert_as_scanpy(rows, part, "batch", reference="a", tie_correct=True)
        values = log_normalized(part).to_df()
        first, second = (values[part.obs["batch"] == batch] for batch in "ba")
        own = rows[rows["group"] == "b"].set_index("names").loc[values.columns]
        wins = scipy.stats.mannwhitneyu(first.astype(float), second.astype(float)).statistic
        np.testing.assert_allclose(own["auc"], wins / (len(first) * len(second)), rtol=1e-6)
        np.testing.assert_allclose(own["pct_nz_reference"], (second > 0).mean(), rtol=1e-6)


def test_ranks_threads_files_and_packing_change_no_byte(awkward, tmp_path):
    options = {"groupby": "cell_type", "method": "t-test"}
    whole = inputs.save(awkward, tmp_path / "a.h5ad")
    commands.markers(whole, tmp_path / "one.csv", threads=1, **options)
    parts = write_parts([awkward[:100], awkward[100:]], tmp_path)
    program.run("pack", whole, "--out", tmp_path / "a.pack")
    for data, ranks, threads in [(parts, 3, 1), (tmp_path / "a.pack", 1, 2)]:
        commands.markers(data, tmp_path / "other.csv", ranks=ranks, threads=threads, **options)
        assert (tmp_path / "other.csv").read_bytes() == (tmp_path / "one.csv").read_bytes()


def test_little_memory_changes_no_byte(atlas, tmp_path):
    """The runs then go through many pieces of the scratch file."""
    options = {
        "groupby": "cell_type",
        "tie_correct": True,
        "cells": "batch in ['batch_0', 'batch_1']",
        "threads": 1,
    }
    commands.markers(atlas, tmp_path / "roomy.csv", **options)
    commands.markers(atlas, tmp_path / "tight.csv", max_memory="8M", **options)
    assert (tmp_path / "tight.csv").read_bytes() == (tmp_path / "roomy.csv").read_bytes()


def test_more_genes_than_a_block_holds(tmp_path):
    adata = inputs.small_atlas(40, 70_000)
    table = commands.markers(
        inputs.save(adata, tmp_path / "a.h5ad"), tmp_path / "m.csv", groupby="sick", groups="True", threads=1
    )
    values = log_normalized(adata).to_df().astype(float)
    expected = scipy.stats.ranksums(values[adata.obs["sick"]], values[~adata.obs["sick"]]).statistic
    np.testing.assert_allclose(
        table.set_index("names").loc[values.columns, "scores"], expected, rtol=1e-5, atol=1e-6
    )


def test_choosing_genes_leaves_the_normalisation_alone(small, tmp_path):
    whole = commands.markers(small, tmp_path / "m.csv", groupby="cell_type").set_index(["group", "names"])
    some = commands.markers(small, tmp_path / "m.csv", groupby="cell_type", gene_list="gene1?", n_genes=4)
    assert some.groupby("group").size().tolist() == [4] * 4
    assert some["names"].str.fullmatch(r"gene1\d").all()
    assert list(some["scores"]) == list(
        whole.loc[pd.MultiIndex.from_frame(some[["group", "names"]]), "scores"]
    )


def test_a_group_of_one_cell_is_named_and_left_out(adata, tmp_path):
    adata.obs["label"] = ["=alone", *["T, naive", "=B"] * 299, "=B"]
    result = program.run(
        "markers", inputs.save(adata, tmp_path / "a.h5ad"), "--groupby=label", f"--out={tmp_path}/m.csv"
    )
    assert "fewer than 2 cells on one side, and is left out: =alone." in result.stderr
    assert set(pd.read_csv(tmp_path / "m.csv")["group"]) == {"'=B", "T, naive"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"groupby": "species"}, "the single group"),
        ({"groupby": "batch", "reference": "d"}, "--reference has"),
        ({"groupby": "batch", "within": "batch"}, "Every comparison has fewer than 2 cells"),
        ({"groupby": "batch", "within": "tissue"}, "Give one to --within"),
    ],
)
def test_refusals(options, words, small, tmp_path):
    assert words in program.refusal("markers", small, *program.flags(out=tmp_path / "m.csv", **options))
    assert not list(tmp_path.iterdir())


def test_interferon_genes_top_the_stimulated_cells(tmp_path):
    table = commands.markers(
        inputs.real("kang2018_pbmc_ifnb.h5ad"),
        tmp_path / "m.csv",
        groupby="batch",
        groups="stim",
        n_genes=100,
    )
    assert {"ISG15", "STAT1", "IRF7"} <= set(table["names"])
