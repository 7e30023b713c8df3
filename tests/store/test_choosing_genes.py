"""Highly variable genes against scanpy, and lists of genes."""

import re

import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy
import scipy.sparse

from support import inputs, program
from support.choosing import assert_same_latent, chosen, refusal, train
from support.inputs import save
from support.variable_genes import (
    REAL_SETS,
    assert_same_genes,
    by_scanpy_in_each_batch,
    read_table,
    singular_batches,
)


def genes(data, out, ranks=1, **options):
    result = program.run("genes", data, *program.flags(out=out, overwrite=True, **options), ranks=ranks)
    return read_table(out), result.stderr


def by_scanpy(adata, n, **options):
    return scanpy.pp.highly_variable_genes(adata, flavor="seurat_v3", n_top_genes=n, inplace=False, **options)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """With a gene that is never seen, a constant one, and two whose outliers pass the cap: few, and many."""
    adata = inputs.small_atlas(1500, 800)
    counts = adata.X.toarray()
    counts[:, :4] = [0, 3, 0, 0]
    counts[:3, 2], counts[:90, 3] = 500, 5000
    adata.X = scipy.sparse.csr_matrix(counts)
    return save(adata, tmp_path_factory.mktemp("wide") / "wide.h5ad")


@pytest.mark.parametrize("span", [0.3, 0.75])
def test_the_table_is_scanpys(span, wide, tmp_path):
    table, _ = genes(wide, tmp_path / "genes.csv", n_top_genes=100, span=span)
    expected = by_scanpy(anndata.read_h5ad(wide), 100, span=span)
    assert list(table.columns) == [
        "highly_variable",
        "highly_variable_rank",
        "means",
        "variances",
        "variances_norm",
    ]
    pd.testing.assert_frame_equal(
        table, expected[table.columns], check_dtype=False, check_names=False, rtol=1e-9
    )


def test_the_papers_flavour_goes_by_the_number_of_batches(wide, tmp_path):
    adata = anndata.read_h5ad(wide)
    table, _ = genes(
        wide, tmp_path / "genes.csv", n_top_genes=100, hvg_batch_key="batch", hvg_flavor="seurat_v3_paper"
    )
    expected = by_scanpy_in_each_batch(adata, 100, "seurat_v3_paper")
    assert list(table["highly_variable"]) == list(expected["highly_variable"])
    own = scanpy.pp.highly_variable_genes(
        adata, flavor="seurat_v3_paper", n_top_genes=100, batch_key="batch", inplace=False
    )
    assert (table["highly_variable"] & own["highly_variable"]).sum() >= 98


def test_batches_on_any_ranks_threads_and_memory(wide, tmp_path):
    options = {"n_top_genes": 100, "hvg_batch_key": "batch"}
    table, _ = genes(wide, tmp_path / "one.csv", threads=1, **options)
    expected = by_scanpy_in_each_batch(anndata.read_h5ad(wide), 100)
    pd.testing.assert_frame_equal(
        table[expected.columns], expected, check_dtype=False, check_names=False, rtol=1e-9
    )
    program.run("pack", wide, "--out", tmp_path / "wide.pack")
    for data, how in [(wide, {"ranks": 3, "threads": 2}), (tmp_path / "wide.pack", {"max_memory": "300K"})]:
        genes(data, tmp_path / "other.csv", **how, **options)
        assert (tmp_path / "other.csv").read_text() == (tmp_path / "one.csv").read_text()


@pytest.mark.parametrize("name", REAL_SETS)
def test_real_sets(name, tmp_path):
    path = inputs.real(f"{name}.h5ad")
    adata = anndata.read_h5ad(path)
    n = min(2000, adata.n_vars // 2)
    assert_same_genes(genes(path, tmp_path / "genes.csv", n_top_genes=n)[0], by_scanpy(adata, n))
    options = {"n_top_genes": n, "hvg_batch_key": "batch"}
    singular = singular_batches(adata)
    assert re.findall(r"(\S+) \(to ", genes(path, tmp_path / "genes.csv", **options)[1]) == singular
    table, _ = genes(path, tmp_path / "genes.csv", cells=f"batch not in {singular}", **options)
    assert_same_genes(table, by_scanpy_in_each_batch(adata[~adata.obs["batch"].isin(singular)], n))


def test_small_batches_widen_the_span_or_are_left_out(tmp_path):
    adata = inputs.small_atlas(621, 800)
    counts = adata.X.toarray()
    counts[600:620] = np.random.default_rng(0).binomial(counts[600:620].astype(int), 0.12)
    adata.X = scipy.sparse.csr_matrix(counts)
    adata.obs["batch"] = pd.Categorical(["large"] * 600 + ["sparse"] * 20 + ["lone"])
    path = save(adata, tmp_path / "data.h5ad")
    table, said = genes(path, tmp_path / "genes.csv", ranks=2, n_top_genes=50, hvg_batch_key="batch")
    assert "the span was widened for 1 batch: sparse" in said
    assert "1 batch is left out of ranking the genes" in said
    assert "lone (1 cell)" in said
    assert table["highly_variable"].sum() == 50
    assert table["highly_variable_nbatches"].sum() == 100
    assert "singular at any span" in refusal(path, tmp_path, cells="batch == 'lone'", n_top_genes=5)


def test_training_on_top_genes_is_training_on_scanpys(wide, tmp_path):
    adata = anndata.read_h5ad(wide)
    cut = save(adata[:, by_scanpy(adata, 60)["highly_variable"]].copy(), tmp_path / "cut.h5ad")
    expected = train(cut, tmp_path / "cut")
    assert_same_latent(train(wide, tmp_path / "top", n_top_genes=60), expected)
    genes(wide, tmp_path / "genes.csv", n_top_genes=60)
    assert_same_latent(train(wide, tmp_path / "listed", gene_list=tmp_path / "genes.csv"), expected)


def test_lists_leave_genes_out_before_ranking_and_add_them_after(wide, tmp_path):
    adata = anndata.read_h5ad(wide)
    lists = {
        "gene_list": adata.var_names[:700],
        "exclude_genes": adata.var_names[:100],
        "include_genes": ["gene0", "gene799"],
    }
    for option, names in lists.items():
        (tmp_path / option).write_text("\n".join(names))
    _, var, _ = chosen(wide, tmp_path, n_top_genes=50, **{option: tmp_path / option for option in lists})
    ranked = by_scanpy(adata[:, [0, *range(100, 700), 799]].copy(), 50)
    assert list(var.index) == list(ranked.query("highly_variable or index in ['gene0', 'gene799']").index)


def test_names_stay_text_in_the_table_and_come_back_from_it(adata, tmp_path):
    names = ["=cmd|'/c calc'!A1", "+1", "-x", "@SUM(A1)", 'a,"b"', "x;=1"]
    adata.var_names = [*names, *adata.var_names[len(names) :]]
    path = save(adata, tmp_path / "data.h5ad")
    table, _ = genes(path, tmp_path / "genes.csv", n_top_genes=70)
    assert not table.index.str.match("[-=+@]").any()
    assert list(chosen(path, tmp_path, gene_list=tmp_path / "genes.csv")[1].index) == list(adata.var_names)


def test_a_list_of_other_names_points_to_the_column(adata, tmp_path):
    adata.var["ids"] = [f"ENSG{i:011d}" for i in range(70)]
    (tmp_path / "list").write_text("\n".join(adata.var["ids"][:30]))
    message = refusal(save(adata, tmp_path / "data.h5ad"), tmp_path, ranks=2, gene_list=tmp_path / "list")
    assert "30 would match: give --gene-key ids" in message
