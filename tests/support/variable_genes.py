"""scanpy's highly variable genes, as the tests and the benchmark compare them."""

import numpy as np
import pandas as pd
import scanpy

REAL_SETS = [
    "ding2020_pbmc",
    "kang2018_pbmc_ifnb",
    "zheng2017_pbmc_sorted",
    "tian2019_mixology",
    "vangalen2019_aml",
]


def singular_batches(adata):
    """Those on which scanpy fails."""
    singular = []
    for batch, cells in adata.obs.groupby("batch", observed=True).indices.items():
        try:
            scanpy.pp.highly_variable_genes(adata[cells].copy(), flavor="seurat_v3")
        except ValueError:
            singular.append(batch)
    return singular


def read_table(path):
    return pd.read_csv(path, index_col="gene", keep_default_na=False, na_values={"highly_variable_rank": ""})


def by_scanpy_in_each_batch(adata, n, flavor="seurat_v3"):
    """scanpy's scores of each batch alone, combined by its rule, with ties going by position.

    With batch_key scanpy takes running means, whose rounding separates equal means and so moves the
    knots of its loess. On one batch it sums exactly."""
    scores = pd.DataFrame(
        {
            batch: scanpy.pp.highly_variable_genes(
                adata[cells].copy(), flavor="seurat_v3", n_top_genes=n, inplace=False
            )["variances_norm"]
            for batch, cells in adata.obs.groupby("batch", observed=True).indices.items()
        }
    )
    ranks = (scores.round(9).rank(ascending=False, method="first") - 1).where(lambda rank: rank < n)
    table = pd.DataFrame(
        {
            "highly_variable_rank": ranks.median(axis=1),
            "highly_variable_nbatches": ranks.count(axis=1),
            "variances_norm": scores.mean(axis=1),
        }
    )
    step = 1 if flavor == "seurat_v3" else -1
    order = table.sort_values(list(table.columns[:2])[::step], ascending=[True, False][::step], kind="stable")
    return table.assign(highly_variable=table.index.isin(order.index[:n]))


def assert_same_genes(table, expected):
    """The same scores, and the same genes but for those that tie with the last one in."""
    np.testing.assert_allclose(table["variances_norm"], expected["variances_norm"], rtol=1e-9, atol=1e-12)
    assert table["highly_variable"].sum() == expected["highly_variable"].sum()
    differing = expected[table["highly_variable"].to_numpy() != expected["highly_variable"].to_numpy()]
    last = expected.query("highly_variable")["variances_norm"].min()
    np.testing.assert_allclose(differing["variances_norm"], last, rtol=1e-9)
