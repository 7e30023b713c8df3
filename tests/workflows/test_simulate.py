"""Simulated atlases, against real ones."""

import anndata
import numpy as np
import pytest
import scanpy

from support import inputs, program


def statistics(counts):
    values = counts.data
    detected = np.sort(counts.getnnz(axis=0))[::-1]
    return {
        "share of ones": np.mean(values == 1),
        "share under 16": np.mean(values < 16),
        "mean nonzero": values.mean(),
        "spread of ln depth": np.log(np.ravel(counts.sum(axis=1))).std(),
        "nonzeros in the top tenth of genes": detected[: len(detected) // 10].sum() / counts.nnz,
    }


def test_statistics_lie_within_those_of_real_data(tmp_path):
    names = [
        "ding2020_pbmc",
        "vangalen2019_aml",
        "tian2019_mixology",
        "zheng2017_pbmc_sorted",
        "kang2018_pbmc_ifnb",
    ]
    real = [statistics(anndata.read_h5ad(inputs.real(f"{name}.h5ad")).X) for name in names]
    simulated = anndata.read_h5ad(program.simulate(tmp_path / "atlas.h5ad", cells=5000, genes=2000))
    for name, value in statistics(simulated.X).items():
        assert min(each[name] for each in real) <= value <= max(each[name] for each in real), name


def test_shape_sparsity_and_order(tmp_path):
    options = {"cells": 3000, "genes": 900, "nonzeros_per_cell": 60, "batches": 4, "libraries": 9}
    adata = anndata.read_h5ad(program.simulate(tmp_path / "plain.h5ad", threads=1, **options))
    assert adata.shape == (3000, 900)
    assert adata.X.nnz / 3000 == pytest.approx(60, rel=0.05)
    assert adata.obs[["batch", "library", "cell_type"]].nunique().tolist() == [4, 9, 20]
    assert adata.obs["library"].cat.codes.is_monotonic_increasing
    assert (adata.obs.groupby("library")["batch"].nunique() == 1).all()
    np.testing.assert_array_equal(adata.obs["total_counts"], np.ravel(adata.X.sum(axis=1)))

    again = anndata.read_h5ad(program.simulate(tmp_path / "gzip.h5ad", threads=3, gzip=True, **options))
    assert (again.X != adata.X).nnz == 0


def test_a_hierarchy_goes_down_to_rare_types_that_are_like_their_lineage(tmp_path):
    options = {"cells": 60_000, "genes": 200, "cell_types": 24, "lineages": 3, "rarest_share": 0.002}
    adata = anndata.read_h5ad(program.simulate(tmp_path / "atlas.h5ad", **options))
    shares = adata.obs["cell_type"].value_counts(normalize=True)
    assert len(shares) == 24
    assert shares.min() == pytest.approx(0.002, rel=0.4)
    means = scanpy.get.aggregate(adata, "cell_type", "mean")
    alike = np.corrcoef(np.log(means.layers["mean"] + 0.05) - np.log(means.layers["mean"] + 0.05).mean(0))
    lineage = means.obs_names.str.extract(r"(\d+)")[0].astype(int).to_numpy() // 8
    assert alike[lineage[:, None] == lineage].min() > alike[lineage[:, None] != lineage].max()


def test_scanpy_finds_its_variable_genes(tmp_path):
    adata = anndata.read_h5ad(program.simulate(tmp_path / "atlas.h5ad", cells=1000, genes=300))
    assert adata.X.indptr.dtype == adata.X.indices.dtype
    scanpy.pp.highly_variable_genes(adata, flavor="seurat_v3", n_top_genes=50)
    assert adata.var["highly_variable"].sum() == 50


def test_refusals(tmp_path):
    (tmp_path / "mine").write_text("mine")
    assert "--overwrite" in program.refusal("simulate", "--out", tmp_path / "mine")
    assert "Make room" in program.refusal(
        "simulate", "--cells=1e10", "--genes=30000", "--out", tmp_path / "huge"
    )
